"""Routes for search and groups."""

from collections.abc import Callable
from typing import Annotated

import fastapi
from fastapi import Request

from processors.images.crops import Frame
from processors.record import Id
from shutterline.api.access import Reader, Service
from shutterline.api.bodies import picture_body, read_picture
from shutterline.api.guards import pools
from shutterline.api.guards.routes import api_router
from shutterline.api.pictures import framed
from shutterline.service.pictures import Answer
from shutterline.service.search import groups, matches
from shutterline.service.search.groups import Group, Groups, MemberQuery
from shutterline.service.search.matches import Matches
from shutterline.service.search.query import PictureQuery, Query
from streams.storage.api_keys import ApiKey

router = api_router(prefix="/v1", tags=["search"])


def pool_for(query: Query) -> pools.Pool:
    return pools.pictures if query.box else pools.queries


async def read_query(request: Request) -> tuple[bytes, PictureQuery]:
    request.scope["memory_share"] = 0.5  # Pictures wait their turn in memory, which uploads need too.
    return await read_picture(request, PictureQuery)


def _answer(
    find: Callable[..., Answer], request: Request, caller: ApiKey, query: PictureQuery, picture: bytes | None = None
) -> Answer:
    return framed(request, query, find(request.app.state.services, caller, query, picture))


@router.get("/search")
async def search(query: Annotated[Query, fastapi.Query()], request: Request, caller: Reader) -> Matches:
    """Search by words, by a stored photo or a box in it, or by listing or category alone."""
    return await pool_for(query)(_answer)(matches.search, request, caller, query)


@router.post("/search", openapi_extra=picture_body(PictureQuery))
async def search_by_picture(request: Request, caller: Reader) -> Matches:
    """Search by an uploaded picture or a box in it. The picture is not kept."""
    picture, query = await read_query(request)
    return await pools.pictures(_answer)(matches.search, request, caller, query, picture)


@router.get("/groups")
async def search_groups(query: Annotated[Query, fastapi.Query()], request: Request, caller: Reader) -> Groups:
    """The same search, answered with the matching photos' groups."""
    return await pool_for(query)(_answer)(groups.search_groups, request, caller, query)


@router.post("/groups", openapi_extra=picture_body(PictureQuery))
async def search_groups_by_picture(request: Request, caller: Reader) -> Groups:
    """The groups that an uploaded picture matches. The picture is not kept."""
    picture, query = await read_query(request)
    return await pools.pictures(_answer)(groups.search_groups, request, caller, query, picture)


@router.get("/photos/{id}/group")
@pools.queries
def get_group(
    id: Id, query: Annotated[MemberQuery, fastapi.Query()], request: Request, services: Service, caller: Reader
) -> Group:
    """A page of the members of this photo's group."""
    return framed(request, query, groups.group_of(services, caller, id, query))


@router.get("/photos/{id}/duplicates")
@pools.queries
def get_near_duplicates(
    id: Id, frame: Annotated[Frame, fastapi.Query()], request: Request, services: Service, caller: Reader
) -> Matches:
    """Copies of this photo and shots that are almost the same, on any listing."""
    return framed(request, frame, matches.near_duplicates(services, caller, id))
