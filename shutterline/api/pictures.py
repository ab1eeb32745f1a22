"""The route that browsers load pictures from, and answers that caches can revalidate."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Annotated

from blake3 import blake3
from cachetools import LRUCache
from fastapi import Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.background import BackgroundTask

from processors.errors import NotFound
from processors.images.crops import Frame
from processors.images.render import Format
from processors.record import Id
from shutterline.api.guards import pools
from shutterline.api.guards.batches import Batched
from shutterline.api.guards.routes import api_router
from shutterline.service import pictures
from shutterline.service.pictures import Address, Answer, Picture
from streams.services import Services

router = api_router(include_in_schema=False)

Part = Annotated[str, Path(max_length=100)]
KEPT_BYTES = 32 << 20


def framed(request: Request, frame: Frame, answer: Answer) -> Answer:
    """The answer, with pictures if the call gave a size. It blocks."""
    return pictures.with_pictures(request.app.state.services, answer, frame, str(request.base_url))


def _is_current(request: Request, etag: str) -> bool:
    held = {tag.strip().removeprefix("W/") for tag in request.headers.get("if-none-match", "").split(",")}
    return not held.isdisjoint(("*", etag.removeprefix("W/")))


def revalidated(request: Request, body: bytes) -> Response:
    """JSON with an ETag, or 304 if the caller has it. The tag is weak because the body may be compressed."""
    headers = {"ETag": f'W/"{blake3(body).hexdigest(12)}"', "Cache-Control": "private, no-cache"}
    if _is_current(request, headers["ETag"]):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")


def _format(request: Request) -> Format:
    for kind, *options in (part.split(";") for part in request.headers.get("accept", "").lower().split(",")):
        if kind.strip() == "image/webp" and not any(option.strip().rstrip("0.") == "q=" for option in options):
            return "webp"
    return "jpeg"


class PictureAnswers:
    """Pictures that were sent lately stay in memory. Whether one may be shown is asked of Redis every time."""

    def __init__(self, services: Services) -> None:
        self._services, self.signed = services, Batched(partial(pictures.signed_pictures, services))
        self._kept = LRUCache[str, bytes](KEPT_BYTES, lambda data: 1000 + len(data))
        self._making: dict[str, asyncio.Future[bytes]] = {}

    async def __call__(self, request: Request, picture: Picture, headers: dict[str, str]) -> Response:
        format = _format(request)
        headers = headers | {"ETag": f'"{picture.name}.{format}"', "Vary": "Accept"}
        if _is_current(request, headers["ETag"]):
            return Response(status_code=304, headers=headers)
        key, keep = picture.key(format), None
        if not (data := self._kept.get(key)):
            if data := await run_in_threadpool(pictures.kept_picture, self._services, picture, format):
                with suppress(ValueError):  # It is too large.
                    self._kept[key] = data
            else:
                data, keep = await self._make(key, picture, format)
        return Response(data, headers=headers, media_type=f"image/{format}", background=keep)

    async def _make(self, key: str, picture: Picture, format: Format) -> tuple[bytes, BackgroundTask | None]:
        """Requests that come while a picture is being made share it, and the first stores it once it is sent."""
        if first := key not in self._making:
            making = pools.resizing(pictures.make_picture)(self._services, picture, format)
            self._making[key] = asyncio.ensure_future(making)
            self._making[key].add_done_callback(lambda _: self._making.pop(key))
        data = await asyncio.shield(self._making[key])
        return data, BackgroundTask(pictures.keep_picture, self._services, picture, format, data) if first else None


@router.api_route("/pictures/{id}/{name}/{signature}", methods=["GET", "HEAD"])
async def get_picture(id: Id, name: Part, signature: Part, request: Request) -> Response:
    await request.app.state.gate.check_serving()
    answers: PictureAnswers = request.app.state.pictures
    if not (picture := await answers.signed(Address(id, name, signature))):
        raise NotFound("No picture has this address. Its photo may have been replaced, moved, hidden or deleted.")
    headers = {
        "Cache-Control": f"public, max-age={request.app.state.settings.pictures.max_age}",
        "Access-Control-Allow-Origin": "*",
        "Cross-Origin-Resource-Policy": "cross-origin",
    }
    return await answers(request, picture, headers)
