"""Search, groups and near-duplicates."""

from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError

from processors.errors import InputError, explain
from processors.record import Id
from processors.search.regions import Box
from shutterline.api.access import Service
from shutterline.api.bodies import read_picture
from shutterline.console.pages import PAGE, Offset, page_router, render
from shutterline.console.sessions import Reader
from shutterline.service.photos import photo_views
from shutterline.service.search import groups, matches
from shutterline.service.search.query import PictureQuery, Query
from streams.services import Services
from streams.storage.api_keys import ApiKey

router = page_router()

RESULTS = 24


def _results(services: Services, key: ApiKey, query: PictureQuery, picture: bytes | None = None) -> dict[str, Any]:
    """Photos come as groups. Products and scenes are single answers, so they come as they are."""
    query = query.model_copy(update={"limit": RESULTS})
    search = groups.search_groups if query.find == "photos" else matches.search
    return {"found": search(services, key, query, picture), "query": query}


@router.get("/search")
def search_page(request: Request, services: Service, key: Reader) -> Response:
    # A form sends an empty value for a field that was not filled in.
    given = {name: value for name, value in request.query_params.items() if value.strip()}
    try:
        query = Query.model_validate(given if "photo" in given else given | {"find": "photos"})
    except ValidationError as error:
        raise InputError(explain(error)) from None
    asked = query.q or query.photo or query.terms
    return render(
        request,
        "search.html",
        **_results(services, key, query) if asked else {"found": None, "query": query},
        source=next(iter(photo_views(services, [query.photo], key)), None) if query.photo else None,
        box=Box.parse(query.box) if query.box else None,
        categories=services.models.ranking().active.labels,
    )


@router.post("/search")
async def picture_results(request: Request, services: Service, key: Reader) -> Response:
    picture, query = await read_picture(request, PictureQuery)
    return render(request, "results.html", **await run_in_threadpool(_results, services, key, query, picture))


@router.get("/photos/{id}/group")
def group_page(
    request: Request,
    id: Id,
    services: Service,
    key: Reader,
    offset: Offset = 0,
    listing: str | None = None,
    category: str | None = None,
) -> Response:
    try:
        query = groups.MemberQuery(offset=offset, limit=PAGE, listing=listing, category=category)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    return render(request, "group.html", group=groups.group_of(services, key, id, query), offset=offset)


@router.get("/photos/{id}/duplicates")
def duplicates_part(request: Request, id: Id, services: Service, key: Reader) -> Response:
    return render(request, "duplicates.html", found=matches.near_duplicates(services, key, id))
