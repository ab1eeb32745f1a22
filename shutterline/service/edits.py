"""Changing a stored photo: pins, hiding, votes, corrections, and moving it to another listing."""

from contextlib import suppress
from typing import Any

from processors.errors import InputError, NotFound
from processors.record import Id
from processors.subjects import SUBJECTS
from shutterline.service.photos import accept
from streams.events import Changes, PhotoAnalysed, PhotoEdited, PhotoUploaded
from streams.photos.corrections import CORRECTABLE
from streams.photos.state import Attempt, Photo, upload_of, uploaded_at
from streams.services import Services
from streams.storage.blobs import MissingBlob, blob_key
from streams.topics import PHOTOS_ANALYSED, PHOTOS_UPLOADED


class Edit(Changes):
    """A field that is left out stays as it is. Null drops a caption or tags, and takes back a correction."""

    model_config = Changes.model_config | {"extra": "forbid"}

    listing: Id | None = None
    """Moves the photo there, with all that it has."""


def edit_photo(services: Services, photo_id: str, edit: Edit) -> Photo:
    model = services.models.ranking().active
    for name, known in ("category", model.labels), ("subject", model.subjects or tuple(SUBJECTS)):
        if getattr(edit, name) not in (None, *known):
            raise InputError(f"{name}: it must be one of {', '.join(known)}.")
    photo = services.photos.get(photo_id)
    # The changes go first, so that a photo which is hidden as it moves is never on show in its new place.
    if edit.model_fields_set != {"listing"}:
        event = PhotoEdited(
            **edit.model_dump(exclude={"listing"}),
            id=photo_id,
            revision=services.revision(photo.revision),
            clear=tuple(name for name in CORRECTABLE if name in edit.model_fields_set and getattr(edit, name) is None),
            picture=photo.picture,
        )
        photo = accept(services, event)
    return _move(services, photo_id, edit.listing) if edit.listing else photo


def _move(services: Services, photo_id: str, listing: str) -> Photo:
    """A new revision with copies of the blobs, which no erasure of the old listing can reach, even in a replay."""
    with services.photos.claim(photo_id, listing):
        photo, revision = services.photos.before_upload(photo_id, listing, None)
        if not photo.exists or services.photos.is_erased(photo.upload):
            raise NotFound("No photo has this ID.")
        if all(upload.listing == listing for upload in photo.uploads):
            return photo
        events = copies(services, photo, revision, {"listing": listing})
        for topic, kind in (PHOTOS_ANALYSED, PhotoAnalysed), (PHOTOS_UPLOADED, PhotoUploaded):
            services.publisher.send(topic, [event for event in events if isinstance(event, kind)])
        ((_, photo),) = services.photos.apply(events)
    return photo


def copies(services: Services, photo: Photo, revision: int, fields: dict[str, Any]) -> list[Attempt]:
    """The photo's picture, and any that is replacing it, under new revisions and with these fields changed."""
    kept = [attempt for attempt in photo.attempts if attempt is photo.analysis or attempt is photo.attempts[-1]]
    fields = {"imported": photo.imported and photo.imported[1]} | fields
    return [_copy(services, photo, attempt, fields, revision + at) for at, attempt in enumerate(kept)]


def _copy(services: Services, photo: Photo, attempt: Attempt, fields: dict[str, Any], revision: int) -> Attempt:
    (old,) = (upload for upload in photo.uploads if upload.revision == upload_of(attempt).revision)
    changes = {"revision": revision, "uploaded_at": uploaded_at(old).isoformat()} | fields
    upload = old.model_copy(update=changes | {"hidden": photo.hidden, "pinned": photo.pinned, "votes": photo.votes})
    if not old.source and old.blob == blob_key("originals", old.id, old.revision):
        upload = upload.model_copy(update={"blob": blob_key("originals", old.id, revision)})
        with suppress(MissingBlob):  # Originals need not be kept.
            services.blobs.put(upload.blob, services.blobs.get(old.blob))
    if isinstance(attempt, PhotoUploaded) or attempt.status == "failed":
        return upload
    if attempt.status == "ready":
        rendition = services.blobs.get(blob_key("renditions", old.id, old.revision))
        services.blobs.put(blob_key("renditions", old.id, revision), rendition)
    return attempt.model_copy(update={"upload": upload})
