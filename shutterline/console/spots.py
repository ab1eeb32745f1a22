"""The map of spots, and one user's ratings and recommendations."""

import calendar
from typing import Annotated

from fastapi import Query, Request, Response

from processors.record import Id
from shutterline.api.access import Service
from shutterline.api.guards import pools
from shutterline.console.pages import page_router, render
from shutterline.console.sessions import Reader, signed_in
from shutterline.service import spots
from streams.storage.api_keys import ApiKey

router = page_router()

RATINGS_DRAWN = 3000


@router.get("/spots")
@pools.queries
def spots_page(request: Request, services: Service, key: Reader, user: str = "") -> Response:
    """The page's script reads `user`."""
    extent = spots.spots_extent(services).bbox
    return render(request, "spots.html", extent=extent, tiles=request.app.state.settings.tiles)


@router.get("/spots/in-view")
@pools.queries
def spots_in_view(
    request: Request, query: Annotated[spots.MapQuery, Query()], services: Service, key: Reader
) -> Response:
    finest = services.config.spots.precision
    query = query.model_copy(update={"precision": min(query.precision or finest, finest)})
    found = spots.find_spots(services, query)
    return render(request, "spot_list.html", spots=found.features, ratings=None, months=calendar.month_name)


@router.get("/spots/of-user")
@pools.queries
def spots_of_user(
    request: Request, user: Id, services: Service, key: Annotated[ApiKey, signed_in("personal")]
) -> Response:
    return render(
        request,
        "spot_list.html",
        spots=spots.recommend_spots(services, user, spots.SpotQuery()).features,
        ratings=spots.user_ratings(services, user, 0, RATINGS_DRAWN),
        months=calendar.month_name,
    )
