"""Routes for search and groups."""

from typing import Annotated

import fastapi
from fastapi import Request

from processors.record import Id
from shutterline.api.access import Reader, Service
from shutterline.api.bodies import picture_body, read_picture
from shutterline.api.guards import pools
from shutterline.api.guards.routes import api_router
from shutterline.service.search import groups, matches
from shutterline.service.search.groups import Group, Groups, MemberQuery
from shutterline.service.search.matches import Matches
from shutterline.service.search.query import PictureQuery, Query

router = api_router(prefix="/v1", tags=["search"])


def pool_for(query: Query) -> pools.Pool:
    return pools.pictures if query.box else pools.queries


async def read_query(request: Request) -> tuple[bytes, PictureQuery]:
    request.scope["memory_share"] = 0.5  # Pictures wait their turn in memory, which uploads need too.
    return await read_picture(request, PictureQuery)


@router.get("/search")
async def search(query: Annotated[Query, fastapi.Query()], services: Service, caller: Reader) -> Matches:
    """Search by words, by a stored photo or a box in it, or by listing or category alone."""
    return await pool_for(query)(matches.search)(services, caller, query)


@router.post("/search", openapi_extra=picture_body(PictureQuery))
async def search_by_picture(request: Request, services: Service, caller: Reader) -> Matches:
    """Search by an uploaded picture or a box in it. The picture is not kept."""
    picture, query = await read_query(request)
    return await pools.pictures(matches.search)(services, caller, query, picture)


@router.get("/groups")
async def search_groups(query: Annotated[Query, fastapi.Query()], services: Service, caller: Reader) -> Groups:
    """The same search, answered with the matching photos' groups."""
    return await pool_for(query)(groups.search_groups)(services, caller, query)


@router.post("/groups", openapi_extra=picture_body(PictureQuery))
async def search_groups_by_picture(request: Request, services: Service, caller: Reader) -> Groups:
    """The groups that an uploaded picture matches. The picture is not kept."""
    picture, query = await read_query(request)
    return await pools.pictures(groups.search_groups)(services, caller, query, picture)


@router.get("/photos/{id}/group")
@pools.queries
def get_group(id: Id, query: Annotated[MemberQuery, fastapi.Query()], services: Service, caller: Reader) -> Group:
    """A page of the members of this photo's group."""
    return groups.group_of(services, caller, id, query)


@router.get("/photos/{id}/duplicates")
@pools.queries
def get_near_duplicates(id: Id, services: Service, caller: Reader) -> Matches:
    """Copies of this photo and shots that are almost the same, on any listing."""
    return matches.near_duplicates(services, caller, id)
