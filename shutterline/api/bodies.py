"""Request bodies: their limits, and reading a picture from one."""

from typing import Any, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from processors.errors import InputError, Unavailable, explain

MAX_BODY = 1 << 20
Fields = TypeVar("Fields", bound=BaseModel)


class BodyLimits:
    """Counts bytes as they arrive. A body may pass a megabyte only once `read_picture` has allowed it."""

    def __init__(self, app: ASGIApp, memory: int) -> None:
        self._app, self._memory, self._held = app, memory, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            size = len(message.get("body", b""))
            received += size
            self._held += size
            if received > (limit := scope.get("body_limit", MAX_BODY)):
                raise HTTPException(413, f"This request's body may have at most {limit:,} bytes.")
            if self._held > self._memory and MAX_BODY < received < self._held:
                raise Unavailable("Too many uploads are in progress. Try again shortly.")
            return message

        try:
            await self._app(scope, counted, send)
        finally:
            self._held -= received


async def read_picture(request: Request, fields: type[Fields]) -> tuple[bytes, Fields]:
    """The multipart `file` or the raw body, and the fields from the form and the query. Check the caller first."""
    most = request.app.state.services.config.images.max_bytes
    request.scope["body_limit"] = most + MAX_BODY
    if int(request.headers.get("content-length", 0)) > most + MAX_BODY:
        raise HTTPException(413, f"A file may have at most {most:,} bytes.")
    given: list[tuple[str, Any]] = request.query_params.multi_items()
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        parser = MultiPartParser(request.headers, request.stream(), max_files=1, max_fields=200)
        parser.spool_max_size = most + MAX_BODY
        try:
            form = await parser.parse()
        except (MultiPartException, ValueError) as error:
            raise InputError(f"The form cannot be read: {getattr(error, 'message', error)}") from None
        if not isinstance(file := form.get("file"), UploadFile):
            raise InputError("file: the form needs a file under this name")
        data = await file.read()
        await form.close()
        given += [(name, value) for name, value in form.multi_items() if name != "file"]
    else:
        data = await request.body()

    # Forms send an empty field for one that was not filled in. It is given, and has its default value.
    defaults = {name: field.default for name, field in fields.model_fields.items()}
    values: dict[str, Any] = {name: defaults.get(name) if value == "" else value for name, value in given}
    if "tags" in values:
        tags = (tag.strip() for name, value in given if name == "tags" for tag in value.split(","))
        values["tags"] = [tag for tag in tags if tag]
    try:
        return data, fields.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def picture_body(fields: type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route that calls `read_picture`."""
    binary = {"type": "string", "format": "binary"}
    properties = fields.model_json_schema()["properties"]
    form = {"type": "object", "required": ["file"], "properties": {"file": binary} | properties}
    content = {"multipart/form-data": {"schema": form}, "application/octet-stream": {"schema": binary}}
    return {
        "requestBody": {"required": True, "content": content},
        "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in properties.items()],
    }
