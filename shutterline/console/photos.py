"""Listings and their photos."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from processors.images.crops import Frame
from processors.record import Id, Record
from processors.subjects import SUBJECTS
from shutterline.api import photos as api
from shutterline.api.access import Service
from shutterline.api.bodies import picture_body, read_picture
from shutterline.api.guards import pools
from shutterline.api.pictures import PictureAnswers
from shutterline.archive import content_id
from shutterline.console.pages import PAGE, Offset, TypedId, last_page, page_router, render
from shutterline.console.sessions import Reader, Uploader
from shutterline.console.wording import link
from shutterline.service import photos, uploads
from shutterline.service.covers import listing_covers
from shutterline.service.listings import listing_views
from shutterline.service.pictures import Picture
from shutterline.service.views import MAX_PAGE, sees_hidden
from streams.photos.indexes import Order
from streams.photos.queries import category_counts
from streams.services import Services

router = page_router()

LISTINGS_A_PAGE = 24
Text = Annotated[str, Query(max_length=200)]


@router.get("/listings")
def listings_page(request: Request, services: Service, key: Reader, after: Text = "", id: TypedId = None) -> Response:
    if id:
        return RedirectResponse(link("listings", id), 303)
    found = photos.list_listings(services, after, LISTINGS_A_PAGE + 1)
    ids = [one.listing for one in found[:LISTINGS_A_PAGE]]
    covers = listing_covers(services, ids, key) if ids else []
    cards = zip(found, covers, map(listing_views(services, ids, key).get, ids), strict=False)
    following = ids[-1] if len(found) > len(ids) else None
    return render(request, "listings.html", cards=list(cards), after=after, following=following)


@router.get("/listings/{listing}")
def listing_page(
    request: Request,
    listing: Id,
    services: Service,
    key: Reader,
    order: Order = "score",
    category: Text = "",
    offset: Offset = 0,
    compare: Literal["votes", "newest"] | None = None,
) -> Response:
    def page(order: Order, limit: int, category: str = "", offset: int = 0) -> photos.PhotoPage:
        return photos.listing_photos(
            services, listing, key, order=order, category=category or None, offset=offset, limit=limit
        )

    shown = page(order, PAGE, category, offset)
    if moved := last_page(request, offset, shown.total):
        return moved
    rivals = [photo for photo in page(compare, PAGE).photos if photo.rendition and not photo.hidden] if compare else []
    return render(
        request,
        "listing.html",
        listing=listing,
        about=listing_views(services, [listing], key).get(listing),
        covers=listing_covers(services, [listing], key)[0].covers,
        compare=compare,
        rivals=rivals[: services.models.ranking().covers.count],
        counts=category_counts(services, listing),
        hidden=page("hidden", 1).total if sees_hidden(key) else None,
        uploaded=page("newest", 1).total,
        refused=page("refused", 1).total,
        page=shown,
        max_bytes=services.config.images.max_bytes,
        order=order,
        category=category,
        offset=offset,
    )


class _Dropped(Record):
    id: str
    known: bool
    """The listing had this very file, so it was not uploaded again."""


def _add(services: Services, listing: str, data: bytes, fields: uploads.UploadFields) -> _Dropped:
    (same,) = services.photos.load([content_id(listing, fields.user, data)])
    if not fields.id and (same.ready or same.pending) and same.uploads[-1].listing == listing:
        return _Dropped(id=same.id, known=True)
    return _Dropped(id=uploads.upload_photo(services, listing, data, fields).id, known=False)


@router.post("/listings/{listing}/photos", openapi_extra=picture_body(uploads.UploadFields))
async def drop_photo(listing: Id, request: Request, services: Service, key: Uploader) -> _Dropped:
    return await pools.uploads(_add)(services, listing, *await read_picture(request, uploads.UploadFields))


@router.get("/uploads")
def follow_uploads(
    id: Annotated[list[Id], Query(max_length=MAX_PAGE)], services: Service, key: Reader
) -> api.ManyPhotos:
    return api.ManyPhotos(photos=photos.photo_views(services, id, key))


@router.get("/photos/{id}")
def photo_page(request: Request, id: Id, services: Service, key: Reader) -> Response:
    photo = photos.get_photo(services, id, key)
    about = listing_views(services, [photo.listing], key).get(photo.listing)
    labels = services.models.ranking().active.labels
    return render(request, "photo.html", photo=photo, about=about, labels=labels, subjects=SUBJECTS)


class _PictureQuery(Frame):
    v: str = ""
    """Changes with the picture or its crop, so that a page that is open loads it again."""


@router.get("/photos/{id}/picture")
async def photo_picture(
    request: Request, id: Id, frame: Annotated[_PictureQuery, Query()], services: Service, key: Reader
) -> Response:
    """Unlike a signed URL, this shows hidden photos to those who may see them, so no cache may answer it alone."""

    def picture() -> Picture:
        return Picture.of(photos.ready_photo(services, id, key), frame, services.models.ranking().active.version)

    headers = {"Cache-Control": "private, no-cache"}
    answers: PictureAnswers = request.app.state.pictures
    return await answers(request, await run_in_threadpool(picture), headers)


@router.get("/photos/{id}/measures")
@pools.pictures
def photo_measures(request: Request, id: Id, services: Service, key: Reader) -> Response:
    return render(request, "measures.html", measures=photos.measures(services, id, key))
