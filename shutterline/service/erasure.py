"""Erasing a user or a listing. The call records the erasure, and the stages then delete what it covers."""

from contextlib import suppress

from processors.errors import Unavailable
from streams.events import MAX_AHEAD, ListingErased, UserErased
from streams.services import Services
from streams.topics import LISTINGS_CREATED, LISTINGS_REVIEWED, PHOTOS_BACKFILL, PHOTOS_EDITED, PHOTOS_UPLOADED

_OPEN_TO_PRODUCERS = (PHOTOS_UPLOADED, PHOTOS_BACKFILL, PHOTOS_EDITED, LISTINGS_CREATED, LISTINGS_REVIEWED)


def erase_user(services: Services, user: str) -> None:
    revision = _above_all(services, services.photos.newest_of("user", user), services.listings.newest_of(user))
    services.publisher.send(PHOTOS_EDITED, [UserErased(id=user, revision=revision)])
    services.photos.bar("user", user, revision)


def erase_listing(services: Services, listing: str) -> None:
    stored = services.photos.newest_of("listing", listing), services.listings.load([listing])[0].revision
    event = ListingErased(id=listing, revision=_above_all(services, *stored))
    services.publisher.send(LISTINGS_CREATED, [event])
    services.photos.bar("listing", listing, event.revision)
    services.listings.apply([event])


def _above_all(services: Services, *stored: int) -> int:
    """A revision above those stored and those still on Kafka, which a producer's clock may have put in the future."""
    services.publisher.check_if_suspect()
    revisions, latest = list(stored), services.revision() + MAX_AHEAD
    with suppress(Unavailable):  # Kafka before 3.0 cannot say
        stamps = services.admin.latest_timestamps([topic.name for topic in _OPEN_TO_PRODUCERS])
        revisions += [revision for stamp in stamps if (revision := stamp * 1000 + 999) < latest]
    return services.revision(max(revisions))
