"""Deleting and reading photos.

Each change is durable on Kafka before it returns. Most are then applied to Redis at once, so that the caller's next
read shows them. The `covers` stage applies the same event again, which changes nothing, and does the rest.
"""

from collections.abc import Sequence

from processors.errors import Forbidden, NotFound
from processors.images.decode import decode
from processors.images.measures import Measures, measure
from processors.record import Record
from shutterline.service.covers import PhotoWithStanding, with_standing
from shutterline.service.views import sees_hidden, visible
from streams.events import PhotoDeleted, PhotoEdited
from streams.photos import queries
from streams.photos.indexes import Order
from streams.photos.state import Photo
from streams.services import Services
from streams.storage.api_keys import ApiKey
from streams.storage.blobs import MissingBlob
from streams.topics import PHOTOS_EDITED


class PhotoPage(Record):
    photos: list[PhotoWithStanding]
    total: int
    next_offset: int | None


class ListingSummary(Record):
    listing: str
    photos: int
    refused: int
    """Files that were rejected or failed, which are not counted as photos."""


def delete_photo(services: Services, photo_id: str) -> None:
    (known,) = services.photos.load([photo_id])
    # Even for an unknown ID: its upload may be on Kafka, from another producer, and not yet recorded.
    accept(services, PhotoDeleted(id=photo_id, revision=services.revision(known.revision)))
    if not known.exists:
        raise NotFound("No photo has this ID.")


def accept(services: Services, event: PhotoEdited | PhotoDeleted) -> Photo:
    services.publisher.send(PHOTOS_EDITED, [event])
    ((_, photo),) = services.photos.apply([event])
    return photo


def visible_photo(services: Services, photo_id: str, caller: ApiKey) -> Photo:
    photo = services.photos.get(photo_id)
    if not visible(photo, caller):
        raise Forbidden("This photo is hidden. Seeing it needs the upload or review scope.")
    return photo


def get_photo(services: Services, photo_id: str, caller: ApiKey) -> PhotoWithStanding:
    return with_standing(services, [visible_photo(services, photo_id, caller)], caller)[0]


def photo_views(services: Services, ids: Sequence[str], caller: ApiKey) -> list[PhotoWithStanding]:
    """Those that still exist and that the key may see, in the order given."""
    return with_standing(services, [photo for photo in services.photos.load(ids) if visible(photo, caller)], caller)


def rendition(services: Services, photo_id: str, caller: ApiKey) -> bytes:
    return read_rendition(services, ready_photo(services, photo_id, caller))


def ready_photo(services: Services, photo_id: str, caller: ApiKey) -> Photo:
    photo = visible_photo(services, photo_id, caller)
    if not photo.ready:
        raise NotFound(f"This photo is {photo.status}, so it has no rendition.")
    return photo


def read_rendition(services: Services, photo: Photo) -> bytes:
    try:
        return services.blobs.get(photo.rendition)
    except MissingBlob:
        services.check_blobs()
        raise NotFound("This photo's rendition is gone from the blob store.") from None


def listing_photos(
    services: Services,
    listing: str,
    caller: ApiKey,
    *,
    order: Order = "score",
    category: str | None = None,
    offset: int = 0,
    limit: int = 50,
) -> PhotoPage:
    """By score or votes, the photos on show. `newest` has every status, outside a category. `hidden` is by score."""
    if order == "hidden" and not sees_hidden(caller):
        raise Forbidden("Listing hidden photos needs the upload or review scope.")
    return _page(services, caller, offset, *queries.listing_page(services, listing, order, category, offset, limit))


def user_photos(services: Services, user: str, caller: ApiKey, offset: int, limit: int) -> PhotoPage:
    return _page(services, caller, offset, *queries.user_page(services, user, offset, limit))


def _page(services: Services, caller: ApiKey, offset: int, ids: list[str], total: int) -> PhotoPage:
    following = offset + len(ids) if ids and offset + len(ids) < total else None
    return PhotoPage(photos=photo_views(services, ids, caller), total=total, next_offset=following)


def measures(services: Services, photo_id: str, caller: ApiKey) -> Measures:
    return measure(decode(rendition(services, photo_id, caller)).image)


def list_listings(services: Services, after: str, limit: int) -> list[ListingSummary]:
    """The listings that have photos, in order of ID."""
    sizes = queries.listing_sizes(services, after, limit)
    return [
        ListingSummary(listing=name, photos=sizes[name] - refused, refused=refused)
        for name, refused in zip(sizes, queries.refused_counts(services, sizes), strict=True)
    ]
