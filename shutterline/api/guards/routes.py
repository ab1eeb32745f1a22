"""What every route checks before its function runs: first the caller, and only then the fields and the body."""

from collections.abc import Callable, Coroutine, Iterable
from functools import partial
from typing import Any, get_origin

from fastapi import APIRouter, HTTPException, Request, Response, params
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter

from processors.errors import InputError, Unavailable
from shutterline.api.access import Guard
from shutterline.api.bodies import SMALL_BODY
from shutterline.api.guards import pools
from shutterline.api.guards.fields import Names, check_names, names_of, parse_json
from shutterline.api.problems import status_and_detail

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def _names(fields: Iterable[Any]) -> Names:
    """Of a route's query or form parameters, where a record stands for its fields."""
    known: dict[str, bool] = {}
    for field in fields:
        kind = field.field_info.annotation
        is_record = isinstance(kind, type) and issubclass(kind, BaseModel)
        known |= names_of(kind) if is_record else {field.alias: get_origin(kind) is list}
    return known


class GuardedRoute(APIRoute):
    """FastAPI alone would read the whole body before it ran any dependency, and ignore what it does not know."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()
        guards = [one.call for one in self.dependant.dependencies if isinstance(one.call, Guard)]
        query, form, shape = _names(self.dependant.query_params), None, None
        if self.body_field and isinstance(self.body_field.field_info, params.Form):
            form = _names(self.dependant.body_params)
        elif self.body_field:
            shape = TypeAdapter[Any](self.body_field.field_info.annotation or Any)

        async def guarded(request: Request) -> Response:
            for guard in guards:
                await guard.admit(request)
            if not guards:
                request.scope["body_limit"] = SMALL_BODY
            # `read_picture` checks the routes that describe its body. Probes may add what they like.
            if self.openapi_extra or (not guards and request.method in ("GET", "HEAD")):
                return await handle(request)
            check_names(request.query_params.multi_items(), query)
            if shape:
                request = _JsonRequest(request, shape)
            elif form:
                check_names((await request.form()).multi_items(), form)
            elif (await request.body()).strip() not in (b"", b"{}"):
                raise InputError("body: this call takes none. Its fields go in the query.")
            return await handle(request)

        return guarded


class _JsonRequest(Request):
    """Hands FastAPI a body that is validated already: strictly, and off the event loop if it is large."""

    def __init__(self, request: Request, shape: TypeAdapter[Any]) -> None:
        super().__init__(request.scope, request.receive)
        self._shape = shape

    async def json(self) -> Any:
        body = await self.body()
        try:
            if len(body) > SMALL_BODY:
                return await pools.bulk(parse_json)(body, self._shape)
            return parse_json(body, self._shape)
        except (InputError, Unavailable) as error:
            # FastAPI would turn any other kind into a 400.
            raise HTTPException(*status_and_detail(error)) from None


api_router = partial(APIRouter, route_class=GuardedRoute)
