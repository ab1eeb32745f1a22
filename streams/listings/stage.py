"""The `listings` stage: classify listings, apply decisions, and take events out of search when their time comes."""

from collections.abc import Sequence

from streams.events import Event, UserErased
from streams.listings import metrics, review
from streams.listings.events import LISTINGS_DECIDED, LISTINGS_REVIEWED
from streams.listings.state import ListingEvent
from streams.listings.store import Listings
from streams.runtime.stage import Handler, Job, Stage
from streams.services import Services
from streams.topics import LISTINGS_CREATED, PHOTOS_EDITED


def start(services: Services) -> Handler:
    listings = Listings(services)
    _ = listings.classifier  # Bad weights stop the worker here, before they can make dead letters of good events.

    def handle(events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, UserErased):
                listings.forget_creator(event.id, event.revision)
        listings.announce(listings.apply([event for event in events if isinstance(event, ListingEvent)]))

    return handle


def expire(services: Services) -> None:
    """Timers are kept in Redis, so one that fell due during an outage fires afterwards."""
    listings = Listings(services)
    listings.announce(listings.apply((), listings.due()))


STAGE = Stage(
    name="listings",
    inputs=(LISTINGS_CREATED, LISTINGS_REVIEWED, PHOTOS_EDITED),
    start=start,
    outputs=(LISTINGS_DECIDED,),
    jobs=(Job("listings-expire", 2, expire, lambda services: bool(Listings(services).due())),),
    gauges=lambda services: metrics.gauges(review.summary(services).model_dump()),
    within=0.1,
)
