"""What the API and the console do with listings: accept them, show the queue, decide, undo and report."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from processors.listings.classifier import Evidence
from processors.listings.evaluation import Case
from processors.listings.listing import Listing
from processors.record import Record
from streams.events import MICROSECONDS, ListingCreated
from streams.listings.events import LISTINGS_REVIEWED, Decision, ListingReported, ListingReviewed
from streams.listings.keys import ListingKeys
from streams.listings.state import ListingState, moment
from streams.listings.store import PAGE, Listings
from streams.services import Services
from streams.storage.api_keys import ApiKey
from streams.topics import LISTINGS_CREATED

View = Literal[
    "waiting", "flagged", "reported", "sampled", "decided", "false_positives", "false_negatives", "unsearchable"
]
MAX_CASES = 20_000


class Reported(Record):
    by: str
    at: datetime
    reason: str | None


class ListingView(Listing):
    """A listing with its verdict, and what people have decided."""

    id: str
    event_probability: float
    flagged: bool
    baseline: float
    """The log-odds before any evidence."""
    evidence: tuple[Evidence, ...]
    waiting_as: tuple[str, ...]
    """Why it is in the review queue: flagged, reported or sampled. Empty if it is not."""
    report: Reported | None
    decision: Decision | None
    decided_by: str | None
    decided_at: datetime | None
    searchable: bool
    searchable_until: datetime | None

    def seen_by(self, key: ApiKey) -> "ListingView":
        """Without the position unless the key is an admin's, and without people unless it is a reviewer's."""
        hidden = [] if key.may("admin") else ["latitude", "longitude"]
        hidden += [] if key.may("review") else ["creator", "report", "decided_by"]
        return self.model_copy(update=dict.fromkeys(hidden))


class ListingPage(Record):
    total: int
    listings: tuple[ListingView, ...]


class ReviewSummary(Record):
    listings: int
    waiting: int
    flagged: int
    reported: int
    sampled: int
    decided: int
    false_positives: int
    false_negatives: int
    estimated_misses: int
    """False negatives, with each one found by the random sample counted for all the listings that it stands for."""
    unsearchable: int


def _view(state: ListingState) -> ListingView | None:
    if not (state.created and state.verdict):
        return None
    output, report = state.output, state.report
    return ListingView(
        **dict(state.created.listing),
        id=state.id,
        event_probability=state.verdict.event_probability,
        flagged=state.verdict.flagged,
        baseline=state.verdict.baseline,
        evidence=state.verdict.evidence,
        waiting_as=tuple(state.reasons),
        report=Reported(by=report.by, at=moment(report.revision), reason=report.reason) if report else None,
        decision=state.decision,
        decided_by=output.by if output else None,
        decided_at=output.decided_at if output else None,
        searchable=state.searchable,
        searchable_until=output.searchable_until if output else None,
    )


def _next_revision(store: Listings, states: list[ListingState]) -> int:
    """Above all that these listings hold, also if an outside producer's clock runs ahead."""
    held = [event.revision for state in states for event in (state.created, state.review, state.report) if event]
    return max(store.now(), max([0, *held, *(state.erased for state in states)]) + 1)


def submit(services: Services, listings: Mapping[str, Listing], as_of: datetime | None = None) -> None:
    """Returns once Kafka has them. With `as_of`, whatever happened to a listing after that time wins."""
    store = Listings(services)
    if as_of:
        revision = max(1, min(store.now(), int(as_of.timestamp() * MICROSECONDS)))
    else:
        revision = _next_revision(store, store.load(list(listings)))
    events = [ListingCreated(id=name, revision=revision, listing=listing) for name, listing in listings.items()]
    services.publisher.send(LISTINGS_CREATED, events)


def get(services: Services, listing: str) -> ListingView | None:
    return _view(Listings(services).load([listing])[0])


def page(services: Services, view: View = "waiting", offset: int = 0, limit: int = 50) -> ListingPage:
    """Those that wait come likeliest first, and the others latest first."""
    index, pipe = ListingKeys(services.keys).index(view), services.redis.pipeline()
    pipe.zcard(index)
    pipe.zrevrange(index, offset, offset + limit - 1)
    total, ids = pipe.execute()
    views = map(_view, Listings(services).load([listing.decode() for listing in ids]))
    return ListingPage(total=total, listings=tuple(view for view in views if view))


def summary(services: Services) -> ReviewSummary:
    keys, pipe = ListingKeys(services.keys), services.redis.pipeline()
    totals = ["listings", "estimated_misses"]
    views = [field for field in ReviewSummary.model_fields if field not in totals]
    pipe.hmget(keys.totals(), totals)
    for view in views:
        pipe.zcard(keys.index(view))
    sums, *sizes = pipe.execute()
    return ReviewSummary(**{field: int(count or 0) for field, count in zip(totals + views, sums + sizes, strict=True)})


def cases(services: Services) -> list[Case]:
    """The latest decisions, each with the verdict that it met."""
    ids: Any = services.redis.zrevrange(ListingKeys(services.keys).index("decided"), 0, MAX_CASES - 1)
    pages = ([listing.decode() for listing in ids[start : start + PAGE]] for start in range(0, len(ids), PAGE))
    return [state.outcome.case for some in pages for state in Listings(services).load(some) if state.outcome]


def decide(
    services: Services, listing: str, decision: Decision | None, by: str, event_date: datetime | None = None
) -> ListingView | None:
    """Record a decision, or undo it with None. Returns None if there is no such listing."""
    return _act(services, listing, ListingReviewed, decision=decision, by=by, event_date=event_date)


def report(services: Services, listing: str, by: str, reason: str | None = None) -> ListingView | None:
    """Put a listing in the review queue. Returns None if there is no such listing."""
    return _act(services, listing, ListingReported, by=by, reason=reason)


def _act(
    services: Services, listing: str, kind: type[ListingReviewed | ListingReported], **fields: Any
) -> ListingView | None:
    store = Listings(services)
    states = store.load([listing])
    if not states[0].created:
        return None
    event = kind(id=listing, revision=_next_revision(store, states), **fields)
    services.publisher.send(LISTINGS_REVIEWED, [event])
    # The worker will do the same and announce it. Doing it here too shows the reviewer the result at once.
    return _view(store.apply([event])[0])
