"""What callers can read about photos and listings, with what their key may not see left out."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal, cast
from urllib.parse import quote

from processors.errors import Forbidden, InputError, NotFound
from processors.record import Record
from shutterline.service.views import StoredPhotoView, analysis_fields
from streams.analyse.models import Ranking
from streams.covers.store import stored_covers
from streams.events import MICROSECONDS
from streams.photos.state import Photo
from streams.services import Services
from streams.storage.api_keys import ApiKey
from streams.storage.blobs import MissingBlob

MAX_PAGE = 200
Order = Literal["score", "votes", "newest", "hidden"]


class CoverView(StoredPhotoView):
    cover_rank: int
    """From 1."""
    cover_reason: str
    """Why it was chosen."""


class ListingCovers(Record):
    listing: str
    revision: int | None
    """That of the `covers.changed` event with these covers."""
    covers: list[CoverView]
    """Best first."""


class PhotoPage(Record):
    photos: list[StoredPhotoView]
    total: int
    next_offset: int | None


class ListingSummary(Record):
    listing: str
    photos: int


def _fields(photo: Photo, ranking: Ranking, caller: ApiKey, model: str) -> dict[str, Any]:
    upload, position = photo.upload, photo.position if caller.may("admin") else None
    return analysis_fields(photo.facts, photo.judgement(model), photo.score(model, ranking.scoring)) | {
        "id": photo.id,
        "listing": upload.listing,
        "status": photo.status,
        "reason": photo.analysis.reason if photo.analysis and not photo.pending else None,
        "latitude": position[0] if position else None,
        "longitude": position[1] if position else None,
        "user": upload.user if caller.may("personal") else None,
        "caption": upload.caption,
        "tags": upload.tags,
        "kind": upload.kind,
        "product_id": upload.product_id,
        "product_category": upload.product_category,
        "uploaded_at": datetime.fromtimestamp(upload.revision / MICROSECONDS, UTC).isoformat(timespec="milliseconds"),
        "pinned": photo.pinned,
        "hidden": photo.hidden,
        "votes": photo.votes,
        "rendition": f"/v1/photos/{quote(photo.id, safe='')}/rendition" if photo.ready else None,
    }


def photo_view(photo: Photo, ranking: Ranking, caller: ApiKey) -> StoredPhotoView:
    return StoredPhotoView(**_fields(photo, ranking, caller, ranking.active.version))


def photo_views(services: Services, ids: Sequence[str], caller: ApiKey) -> list[StoredPhotoView]:
    """Those that still exist, in the order given."""
    ranking = services.models.ranking()
    return [photo_view(photo, ranking, caller) for photo in services.photos.load(ids) if photo.exists]


def find_photo(services: Services, photo_id: str) -> Photo:
    if photo := services.photos.get(photo_id):
        return photo
    raise NotFound("No photo has this ID.")


def sees_hidden(caller: ApiKey) -> bool:
    return caller.may("upload", "review")


def rendition(services: Services, photo_id: str, caller: ApiKey) -> bytes:
    photo = find_photo(services, photo_id)
    if not photo.ready:
        raise NotFound(f"This photo is {photo.status}, so it has no rendition.")
    if photo.hidden and not sees_hidden(caller):
        raise Forbidden("This photo is hidden. Seeing it needs the upload or review scope.")
    try:
        return services.blobs.get(photo.rendition)
    except MissingBlob:
        services.check_blobs()
        raise NotFound("This photo's rendition is gone from the blob store.") from None


def listing_covers(services: Services, listings: Sequence[str], caller: ApiKey) -> list[ListingCovers]:
    """A listing with no photos has no covers. A photo just deleted or hidden is left out before the stage runs."""
    ranking, stored = services.models.ranking(), stored_covers(services, listings)
    loaded = services.photos.load([cover.id for known in stored if known for cover in known.covers])
    photos = {photo.id: photo for photo in loaded if photo.ready and not photo.hidden}
    answers = []
    for listing, known in zip(listings, stored, strict=True):
        views: list[CoverView] = []
        for cover in known.covers if known else ():
            if known and (photo := photos.get(cover.id)) and photo.upload.listing == listing:
                fields = _fields(photo, ranking, caller, known.model) | {"status": "ready"}
                views.append(CoverView(**fields, cover_rank=len(views) + 1, cover_reason=cover.reason))
        answers.append(ListingCovers(listing=listing, revision=known.revision if known else None, covers=views))
    return answers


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
    """By score or votes, the photos on show. `newest` has every status; `hidden` is by score."""
    keys, model = services.keys, services.models.ranking().active.version
    if order == "hidden" and not sees_hidden(caller):
        raise Forbidden("Listing hidden photos needs the upload or review scope.")
    if category and order != "score":
        raise InputError("A category can be paged only by score.")
    shelf = keys.photos_of("listing", listing) if order == "newest" else keys.shelf(model, order, listing, category)
    pipe = services.redis.pipeline(transaction=False)
    pipe.zrange(shelf, offset, offset + limit - 1)
    pipe.zcard(shelf)
    members, total = pipe.execute()
    views = photo_views(services, [member.decode() for member in members], caller)
    return PhotoPage(
        photos=[view for view in views if not view.hidden or sees_hidden(caller)],
        total=total,
        next_offset=offset + limit if offset + limit < total else None,
    )


def category_counts(services: Services, listing: str) -> dict[str, int]:
    """How many of a listing's photos on show are in each of the model's categories."""
    model = services.models.ranking().active
    pipe = services.redis.pipeline(transaction=False)
    for label in model.labels:
        pipe.zcard(services.keys.shelf(model.version, "score", listing, label))
    return dict(zip(model.labels, pipe.execute(), strict=True))


def list_listings(services: Services, after: str = "", limit: int = 50) -> list[ListingSummary]:
    """The listings that have photos, in order of ID."""
    names = cast(Any, services.redis.zrangebylex(services.keys.listings(), f"({after}", "+", 0, limit))
    pipe = services.redis.pipeline(transaction=False)
    for name in names:
        pipe.zcard(services.keys.photos_of("listing", name.decode()))
    return [ListingSummary(listing=n.decode(), photos=count) for n, count in zip(names, pipe.execute(), strict=True)]
