"""Reading the review queue, its totals and its decisions."""

from collections.abc import Iterable
from typing import Literal

from more_itertools import chunked

from processors.listings.evaluation import Case
from processors.record import Record
from streams.listings.state import ListingState
from streams.services import Services
from streams.storage.redis import PAGE

ReviewView = Literal[
    "waiting", "flagged", "reported", "sampled", "decided", "false_positives", "false_negatives", "unsearchable"
]

MAX_CASES = 20_000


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


def review_page(services: Services, view: ReviewView, offset: int, limit: int) -> tuple[list[ListingState], int]:
    """Some of a view's listings, and how many it has. Those that wait come likeliest first, the others latest first."""
    ids, total = services.redis.page(services.keys.listing_index(view), offset, limit, highest_first=True)
    return [state for page in chunked(ids, PAGE) for state in services.listings.load(page) if state.exists], total


def review_summary(services: Services) -> ReviewSummary:
    totals = ["listings", "estimated_misses"]
    views = [field for field in ReviewSummary.model_fields if field not in totals]
    sums = [int(count or 0) for count in services.redis.hmget(services.keys.listing_totals(), totals)]
    sizes = services.redis.sizes(map(services.keys.listing_index, views))
    return ReviewSummary(**dict(zip(totals + views, sums + sizes, strict=True)))


def decided_cases(services: Services) -> list[Case]:
    """The latest decisions, each with the verdict that it met."""
    return [state.outcome.case for state in review_page(services, "decided", 0, MAX_CASES)[0] if state.outcome]


def unsearchable(services: Services, listings: Iterable[str]) -> set[str]:
    """Those that search must leave out: confirmed events whose review period has passed."""
    ids = list(set(listings))
    scores = services.redis.zmscore(services.keys.listing_index("unsearchable"), ids) if ids else []
    return {listing for listing, score in zip(ids, scores, strict=True) if score is not None}
