"""The `listings` stage: classify listings, apply decisions, and take events out of search when their time comes."""

from collections.abc import Sequence

from streams.events import Event, UserErased
from streams.listings.jobs import JOBS
from streams.listings.state import ListingEvent
from streams.runtime.stage import Handler, Stage
from streams.services import Services
from streams.topics import LISTINGS_CREATED, LISTINGS_DECIDED, LISTINGS_REVIEWED, PHOTOS_EDITED


class ListingHandler(Handler):
    def __init__(self, services: Services) -> None:
        self._listings = services.listings
        _ = self._listings.classifier  # Bad weights stop the worker here, and make no dead letters of good events.

    def handle(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, UserErased):
                self._listings.forget(event.id, event.revision)
        self._listings.announce(self._listings.apply([event for event in events if isinstance(event, ListingEvent)]))


STAGE = Stage(
    "listings",
    inputs=(LISTINGS_CREATED, LISTINGS_REVIEWED, PHOTOS_EDITED),
    start=ListingHandler,
    outputs=(LISTINGS_DECIDED,),
    jobs=JOBS,
    within=0.1,
)
