"""A stored photo as one key may see it."""

from typing import Any, Literal
from urllib.parse import quote

from processors.images.crops import Crop
from processors.record import Record
from shutterline.views import PhotoView, analysis_fields
from streams.analyse.models import Ranking
from streams.photos.corrections import ABOUT_THE_PICTURE
from streams.photos.state import Photo, uploaded_at
from streams.storage.api_keys import ApiKey

MAX_PAGE = 200


class Pictured(Record):
    """A photo in an answer. The rest is null unless the call gave a `width` or a `height`."""

    id: str
    url: str | None = None
    """Of a picture of that size, for an `<img>`. It needs no key, so a hidden photo has none."""
    crop: Crop | None = None
    """The part that it shows: x, y, width and height, in pixels of the upright original."""
    placeholder: str | None = None
    """A BlurHash of that part."""


class StoredPhotoView(Pictured, PhotoView):
    id: str
    listing: str
    replacement: Literal["rejected", "failed"] | None = None
    """What became of the latest upload, if the photo has kept an earlier picture instead. `reason` says why."""
    user: str | None = None
    """For keys with the personal scope only."""
    caption: str | None = None
    tags: tuple[str, ...] = ()
    kind: Literal["iconic", "scene"] | None = None
    product_id: str | None = None
    product_category: str | None = None
    uploaded_at: str
    pinned: bool = False
    hidden: bool = False
    votes: int = 0
    corrected: tuple[str, ...] = ()
    """Which of `category`, `subject` and `focus` a person has set."""
    rendition: str | None = None
    """The path of a small JPEG without metadata."""


def stored_fields(photo: Photo, ranking: Ranking, caller: ApiKey, model: str) -> dict[str, Any]:
    """The fields of a stored photo's view, without what the key may not see."""
    upload, position = photo.upload, photo.position if caller.may("admin") else None
    refusal = None if photo.pending else photo.refusal
    corrections: dict[str, Any] = {name: value for name in ABOUT_THE_PICTURE if (value := photo.correction(name))}
    return {
        **analysis_fields(photo.facts, photo.judgement(model), photo.score(model, ranking.scoring)),
        **corrections,
        "corrected": tuple(corrections),
        "taken_at": photo.taken_at,
        "id": photo.id,
        "listing": upload.listing,
        "status": photo.status,
        "reason": refusal.reason if refusal else None,
        "replacement": refusal.status if refusal and photo.ready else None,
        "latitude": position[0] if position else None,
        "longitude": position[1] if position else None,
        "user": upload.user if caller.may("personal") else None,
        "caption": upload.caption,
        "tags": upload.tags,
        "kind": upload.kind,
        "product_id": upload.product_id,
        "product_category": upload.product_category,
        "uploaded_at": uploaded_at(upload).isoformat(timespec="milliseconds"),
        "pinned": photo.pinned,
        "hidden": photo.hidden,
        "votes": photo.votes,
        "rendition": rendition_path(photo.id) if photo.ready else None,
    }


def photo_view(photo: Photo, ranking: Ranking, caller: ApiKey) -> StoredPhotoView:
    return StoredPhotoView(**stored_fields(photo, ranking, caller, ranking.active.version))


def sees_hidden(caller: ApiKey) -> bool:
    return caller.may("upload", "review")


def visible(photo: Photo, caller: ApiKey) -> bool:
    return photo.exists and (not photo.hidden or sees_hidden(caller))


def rendition_path(photo: str) -> str:
    return f"/v1/photos/{quote(photo, safe='')}/rendition"
