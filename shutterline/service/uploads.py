"""Accepting an upload: its blob, then its event on Kafka, then its record, so that the caller's next read shows it."""

from contextlib import nullcontext
from functools import cache, partial
from typing import get_args

from processors.errors import Conflict
from processors.images.decode import probe
from processors.record import Id
from shutterline.archive import content_id
from shutterline.service.group_commit import GroupCommit
from shutterline.service.photos import accept
from streams import metrics
from streams.events import Clearable, Described, FileName, PhotoEdited, PhotoUploaded, Votes
from streams.photos.state import Photo
from streams.photos.store import ID_TAKEN
from streams.services import Services
from streams.storage.blobs import blob_key
from streams.topics import PHOTOS_BACKFILL, PHOTOS_UPLOADED, Topic

_Addressed = tuple[Topic, PhotoUploaded]


class UploadFields(Described):
    id: Id | None = None
    """The caller's own ID. Without one, it is made from the bytes, the user and the listing."""
    file_name: FileName | None = None
    """By default, that of the form's file."""
    backfill: bool = False
    """Analyse it when live uploads leave room, as for an archive."""
    hidden: bool | None = None
    """Hide or show the photo."""
    pinned: bool | None = None
    votes: Votes | None = None

    def clears(self, name: str) -> bool:
        """A field that is sent empty loses its value, and one that is left out keeps it."""
        return name in self.model_fields_set and getattr(self, name) in (None, ())


def upload_photo(services: Services, listing: str, data: bytes, fields: UploadFields) -> Photo:
    probe(data, services.config.images)
    services.publisher.check_if_suspect()
    photo_id = fields.id or content_id(listing, fields.user, data)
    with services.photos.claim(photo_id, listing) if fields.id else nullcontext():
        known, revision = services.photos.before_upload(photo_id, listing, fields.user)
        if known.exists and known.uploads[-1].listing != listing:
            raise Conflict(ID_TAKEN)
        # The event names the photo's user even if the caller did not, so that an erasure finds it in any order.
        if known.exists and not fields.user and not services.photos.is_erased(known.uploads[-1]):
            fields = fields.model_copy(update={"user": known.uploads[-1].user})
        event = PhotoUploaded(
            **fields.model_dump(exclude={"id", "backfill", "hidden"}),
            id=photo_id,
            revision=revision,
            listing=listing,
            blob=blob_key("originals", photo_id, revision),
            # Analysis hides a known photo again if its picture turns out to be another.
            hidden=fields.hidden or (services.config.start_hidden and not known.exists),
            clear=tuple(name for name in get_args(Clearable) if known.exists and fields.clears(name)),
        )
        services.blobs.put(event.blob, data)
        photo = _committer(services)((PHOTOS_BACKFILL if fields.backfill else PHOTOS_UPLOADED, event))
    metrics.UPLOADS.inc()
    if fields.hidden is False and (photo.hidden or services.config.start_hidden):
        return accept(services, PhotoEdited(id=photo_id, revision=revision + 1, hidden=False))
    return photo


@cache
def _committer(services: Services) -> GroupCommit[_Addressed, Photo]:
    return GroupCommit(partial(_commit, services))


def _commit(services: Services, uploads: list[_Addressed]) -> list[Photo]:
    services.publisher.send_raw([topic.message(event) for topic, event in uploads])
    photos = {photo.id: photo for _, photo in services.photos.apply([event for _, event in uploads])}
    return [photos[event.id] for _, event in uploads]
