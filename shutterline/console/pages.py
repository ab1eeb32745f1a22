"""What every page shares: templates, security headers, and errors shown as pages."""

import json
from functools import cache, partial
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode, urlsplit

import jinja2
import structlog
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse

from shutterline.api.guards.routes import GuardedRoute, Handler
from shutterline.api.problems import status_and_detail
from shutterline.console import wording
from shutterline.console.sessions import check_origin

log = structlog.get_logger(__name__)

PAGE = 60
Offset = Annotated[int, Query(ge=0, le=100_000_000)]

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= wording.FILTERS
_templates.globals |= {"icon": wording.icon, "link": wording.link, "static": wording.static, "PAGE": PAGE}


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    def here(**changes: object) -> str:
        """This page, with some of its query changed and its paging reset."""
        return "?" + wording.query(**dict(request.query_params) | {"offset": None} | changes)

    theme = request.cookies.get("theme")
    shared = {"key": getattr(request.state, "key", None), "here": here, "path": request.url.path}
    page = _templates.get_template(template).render(shared | values, theme=theme if theme in ("light", "dark") else "")
    return HTMLResponse(page, status)


def done(message: str, **detail: str) -> Response:
    """The answer to a change: the page shows the message and reads itself again."""
    return Response(status_code=204, headers={"HX-Trigger": json.dumps({"done": {"message": message} | detail})})


@cache
def _headers(tiles: str | None) -> dict[str, str]:
    tile_server = "{0.scheme}://{0.netloc}".format(urlsplit(tiles)).replace("{s}", "*") if tiles else ""
    return {
        "Content-Security-Policy": (
            "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; connect-src 'self'; "
            f"base-uri 'none'; form-action 'self'; frame-ancestors 'none'; img-src 'self' data: blob: {tile_server}"
        ).strip(),
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }


def _failure(request: Request, error: Exception) -> Response:
    status, detail = status_and_detail(error)
    detail = detail.encode(errors="replace").decode()
    if status == 500:
        log.error("console page failed", exc_info=error)
    if "hx-request" in request.headers:
        if status == 401:
            return PlainTextResponse("You are signed out.", status, {"HX-Refresh": "true"})
        return PlainTextResponse(detail, status)
    if status == 401:
        wanted = request.scope["raw_path"].decode("latin-1") + (f"?{request.url.query}" if request.url.query else "")
        return RedirectResponse("/sign-in" + ("" if wanted == "/" else f"?{urlencode({'next': wanted})}"), 303)
    return render(request, "error.html", status, code=status, title=HTTPStatus(status).phrase, detail=detail)


class _PageRoute(GuardedRoute):
    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                if request.method != "GET":
                    check_origin(request)
                response = await handle(request)
            except Exception as error:
                response = _failure(request, error)
            if response.status_code in (429, 503):
                response.headers["Retry-After"] = "1"
            for name, value in _headers(request.app.state.settings.tiles).items():
                response.headers.setdefault(name, value)
            return response

        return guarded


page_router = partial(APIRouter, route_class=_PageRoute)
