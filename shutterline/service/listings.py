"""What the API and the console do with listings: accept them, show the queue, decide, undo and report."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from processors.listings.classifier import Evidence
from processors.listings.listing import Listing
from processors.record import Record
from streams.events import MICROSECONDS, Decision, ListingCreated, ListingReported, ListingReviewed, time_of
from streams.listings.queries import ReviewView, review_page
from streams.listings.state import ListingState
from streams.services import Services
from streams.storage.api_keys import ApiKey
from streams.topics import LISTINGS_CREATED, LISTINGS_REVIEWED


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


class ListingPage(Record):
    total: int
    listings: tuple[ListingView, ...]


def _view(state: ListingState, caller: ApiKey) -> ListingView:
    """Without the position unless the key is an admin's, and without people unless it is a reviewer's."""
    assert state.created and state.verdict
    output, report = state.output, state.report
    view = ListingView(
        **dict(state.created.listing),
        id=state.id,
        event_probability=state.verdict.event_probability,
        flagged=state.verdict.flagged,
        baseline=state.verdict.baseline,
        evidence=state.verdict.evidence,
        waiting_as=tuple(state.reasons),
        report=Reported(by=report.by, at=time_of(report.revision), reason=report.reason) if report else None,
        decision=state.decision,
        decided_by=output.by if output else None,
        decided_at=output.decided_at if output else None,
        searchable=state.searchable,
        searchable_until=output.searchable_until if output else None,
    )
    hidden = [] if caller.may("admin") else ["latitude", "longitude"]
    hidden += [] if caller.may("review") else ["creator", "report", "decided_by"]
    return view.model_copy(update=dict.fromkeys(hidden))


def get_listing(services: Services, listing: str, caller: ApiKey) -> ListingView:
    return _view(services.listings.get(listing), caller)


def listing_views(services: Services, listings: Sequence[str], caller: ApiKey) -> dict[str, ListingView]:
    """Those that the site has sent. A listing may have photos without that."""
    return {state.id: _view(state, caller) for state in services.listings.load(listings) if state.exists}


def review_queue(services: Services, caller: ApiKey, view: ReviewView, offset: int, limit: int) -> ListingPage:
    states, total = review_page(services, view, offset, limit)
    return ListingPage(total=total, listings=tuple(_view(state, caller) for state in states))


def submit(services: Services, listings: Mapping[str, Listing], as_of: datetime | None = None) -> None:
    """Returns once Kafka has them. With `as_of`, whatever happened to a listing after that time wins."""
    if as_of:
        revision = max(1, min(services.revision(), int(as_of.timestamp() * MICROSECONDS)))
    else:
        known = services.listings.load(list(listings))
        revision = services.revision(max((state.revision for state in known), default=0))
    events = [ListingCreated(id=name, revision=revision, listing=listing) for name, listing in listings.items()]
    services.publisher.send(LISTINGS_CREATED, events)


def decide(
    services: Services,
    listing: str,
    caller: ApiKey,
    decision: Decision | None,
    by: str | None = None,
    event_date: datetime | None = None,
) -> ListingView:
    """Record a decision, or undo it with None."""
    return _act(services, listing, caller, ListingReviewed, by, decision=decision, event_date=event_date)


def report(services: Services, listing: str, caller: ApiKey, by: str | None, reason: str | None) -> ListingView:
    """Put a listing in the review queue."""
    return _act(services, listing, caller, ListingReported, by, reason=reason)


def _act(
    services: Services,
    listing: str,
    caller: ApiKey,
    kind: type[ListingReviewed | ListingReported],
    by: str | None,
    **fields: Any,
) -> ListingView:
    revision = services.revision(services.listings.get(listing).revision)
    event = kind(id=listing, revision=revision, by=by or caller.name, **fields)
    services.publisher.send(LISTINGS_REVIEWED, [event])
    # The worker will do the same and announce it. Doing it here too shows the reviewer the result at once.
    services.listings.apply([event])
    return get_listing(services, listing, caller)
