"""Routes for photos."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import Field

from processors.images.crops import Frame
from processors.images.measures import Measures
from processors.record import Id, Record
from shutterline.api.access import Admin, Reader, Service, Uploader
from shutterline.api.bodies import picture_body, read_picture
from shutterline.api.guards import pools
from shutterline.api.guards.routes import api_router
from shutterline.api.pictures import framed, revalidated
from shutterline.service import edits, erasure, photos, uploads
from shutterline.service.covers import PhotoWithStanding
from shutterline.service.photos import ListingSummary, PhotoPage
from shutterline.service.views import MAX_PAGE
from streams.photos.indexes import Order
from streams.photos.queries import category_counts

router = api_router(prefix="/v1", tags=["photos"])

Ids = Annotated[list[Id], Field(min_length=1, max_length=MAX_PAGE)]
Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Field(ge=0, le=10**9)]


class ManyPhotosQuery(Frame):
    id: Ids


class PageQuery(Frame):
    offset: Offset = 0
    limit: Limit = 50


class ListingPageQuery(PageQuery):
    order: Order = "score"
    category: Annotated[str, Field(max_length=200)] | None = None


class Accepted(Record):
    id: str
    status: Literal["pending", "ready", "rejected", "failed", "deleted"]


class ManyPhotos(Record):
    photos: list[PhotoWithStanding]


class Categories(Record):
    counts: dict[str, int]
    total: int


class Listings(Record):
    listings: list[ListingSummary]


@router.post("/listings/{listing}/photos", status_code=202, openapi_extra=picture_body(uploads.UploadFields))
async def upload_photo(listing: Id, request: Request, services: Service, _: Uploader) -> Accepted:
    """Accept a photo. The answer comes once its blob and its event are durable."""
    data, fields = await read_picture(request, uploads.UploadFields)
    photo = await pools.uploads(uploads.upload_photo)(services, listing, data, fields)
    return Accepted(id=photo.id, status=photo.status if photo.exists else "deleted")


@router.get("/listings/{listing}/photos", response_model=PhotoPage)
def page_photos(
    listing: Id, query: Annotated[ListingPageQuery, Query()], request: Request, services: Service, caller: Reader
) -> Response:
    """A page of a listing's photos. `votes` has those with any; `newest` has every status; `hidden` is by score.

    `refused` has the files that were rejected or failed, newest first.
    """
    page = photos.listing_photos(services, listing, caller, **query.model_dump(exclude={"width", "height"}))
    return revalidated(request, framed(request, query, page).model_dump_json().encode())


@router.get("/listings/{listing}/categories")
def count_categories(listing: Id, services: Service, _: Reader) -> Categories:
    """How many of a listing's photos on show are in each category."""
    counts = category_counts(services, listing)
    return Categories(counts=counts, total=sum(counts.values()))


@router.get("/users/{user}/photos")
def page_user_photos(
    user: Id, query: Annotated[PageQuery, Query()], request: Request, services: Service, caller: Admin
) -> PhotoPage:
    """All that is stored about a user's photos, on every listing and in every status, newest first."""
    return framed(request, query, photos.user_photos(services, user, caller, query.offset, query.limit))


@router.get("/listings")
def list_listings(
    services: Service, _: Reader, after: Annotated[str, Query(max_length=200)] = "", limit: Limit = 50
) -> Listings:
    """The listings that have photos, in order of ID. Pass the last as `after` for the next page."""
    return Listings(listings=photos.list_listings(services, after, limit))


@router.get("/photos")
def get_many_photos(
    query: Annotated[ManyPhotosQuery, Query()], request: Request, services: Service, caller: Reader
) -> ManyPhotos:
    """Many photos at once. Repeat `id`. Those that are unknown, deleted or hidden from the key are left out."""
    return framed(request, query, ManyPhotos(photos=photos.photo_views(services, query.id, caller)))


@router.get("/photos/{id}")
def get_photo(
    id: Id, frame: Annotated[Frame, Query()], request: Request, services: Service, caller: Reader
) -> PhotoWithStanding:
    return framed(request, frame, photos.get_photo(services, id, caller))


@router.get("/photos/{id}/rendition", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def get_rendition(id: Id, services: Service, caller: Reader) -> Response:
    """The picture that was scored: a JPEG about 500 pixels long, with no metadata."""
    headers = {"Cache-Control": "private, no-cache"}
    return Response(photos.rendition(services, id, caller), headers=headers, media_type="image/jpeg")


@router.get("/photos/{id}/measures")
@pools.pictures
def get_measures(id: Id, services: Service, caller: Reader) -> Measures:
    """Sharpness, exposure, contrast, depth of field and composition, computed now from the rendition."""
    return photos.measures(services, id, caller)


@router.patch("/photos/{id}", status_code=202)
def edit_photo(id: Id, edit: edits.Edit, services: Service, _: Uploader) -> Accepted:
    """Pin, hide, set the total of votes, correct, or move to another listing."""
    photo = edits.edit_photo(services, id, edit)
    return Accepted(id=id, status=photo.status if photo.exists else "deleted")


@router.delete("/photos/{id}", status_code=202)
def delete_photo(id: Id, services: Service, _: Uploader) -> Accepted:
    """It is gone from every answer at once, and from the blob store within seconds."""
    photos.delete_photo(services, id)
    return Accepted(id=id, status="deleted")


@router.delete("/users/{user}", status_code=202)
def erase_user(user: Id, services: Service, _: Admin) -> Accepted:
    """Delete every photo that the user has uploaded, and all that was derived from them."""
    erasure.erase_user(services, user)
    return Accepted(id=user, status="deleted")


@router.delete("/listings/{listing}", status_code=202)
def erase_listing(listing: Id, services: Service, _: Admin) -> Accepted:
    """Delete a listing, its review and every photo uploaded to it."""
    erasure.erase_listing(services, listing)
    return Accepted(id=listing, status="deleted")
