"""What callers can do to photos. Each action is durable on Kafka before it returns.

Most are then applied to Redis at once, so that the caller's next read shows them. The `covers` stage applies the
same event again, which changes nothing, and does the rest.
"""

import json

from blake3 import blake3

from processors.errors import Conflict, NotFound
from processors.images.decode import probe
from processors.record import Id, Record
from streams import metrics
from streams.events import Described, ListingErased, PhotoDeleted, PhotoEdited, PhotoUploaded, UserErased, Votes
from streams.photos.state import Photo
from streams.services import Services
from streams.storage.blobs import blob_key
from streams.topics import LISTINGS_CREATED, PHOTOS_BACKFILL, PHOTOS_EDITED, PHOTOS_UPLOADED


class UploadFields(Described):
    id: Id | None = None
    """The caller's own ID. Without one, it is made from the bytes, the user and the listing."""
    backfill: bool = False
    """Analyse it when live uploads leave room, as for an archive."""


class Edit(Record):
    model_config = Record.model_config | {"extra": "forbid"}

    pinned: bool | None = None
    hidden: bool | None = None
    votes: Votes | None = None
    """The total, so that repeats are safe."""


def _content_id(listing: str, user: str | None, data: bytes) -> str:
    return blake3(json.dumps([listing, user]).encode()).update(data).hexdigest(16)


def upload_photo(services: Services, listing: str, data: bytes, fields: UploadFields) -> Photo:
    probe(data, services.config.images)
    services.publisher.check_if_suspect()
    photo_id = fields.id or _content_id(listing, fields.user, data)
    known, revision = services.photos.next_revision(photo_id)
    if known.exists and known.uploads[-1].listing != listing:
        raise Conflict("A photo on another listing has this ID. Give another ID, or delete that photo first.")
    event = PhotoUploaded(
        **fields.model_dump(exclude={"id", "backfill"}),
        id=photo_id,
        revision=revision,
        listing=listing,
        blob=blob_key("originals", photo_id, revision),
        hidden=services.config.start_hidden,
    )
    services.blobs.put(event.blob, data)
    services.publisher.send(PHOTOS_BACKFILL if fields.backfill else PHOTOS_UPLOADED, [event])
    ((_, photo),) = services.photos.apply([event])
    metrics.UPLOADS.inc()
    return photo


def edit_photo(services: Services, photo_id: str, edit: Edit) -> Photo:
    known, revision = services.photos.next_revision(photo_id)
    if not known.exists:
        raise NotFound("No photo has this ID.")
    return _accept(services, PhotoEdited(id=photo_id, revision=revision, **edit.model_dump()))


def delete_photo(services: Services, photo_id: str) -> None:
    known, revision = services.photos.next_revision(photo_id)
    # Even for an unknown ID: its upload may be on Kafka, from another producer, and not yet recorded.
    _accept(services, PhotoDeleted(id=photo_id, revision=revision))
    if not known.exists:
        raise NotFound("No photo has this ID.")


def _accept(services: Services, event: PhotoEdited | PhotoDeleted) -> Photo:
    services.publisher.send(PHOTOS_EDITED, [event])
    ((_, photo),) = services.photos.apply([event])
    return photo


def erase_user(services: Services, user: str) -> None:
    services.publisher.send(PHOTOS_EDITED, [UserErased(id=user, revision=services.revision())])


def erase_listing(services: Services, listing: str) -> None:
    services.publisher.send(LISTINGS_CREATED, [ListingErased(id=listing, revision=services.revision())])
