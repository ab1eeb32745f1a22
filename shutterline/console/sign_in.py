"""Signing in with a key, and out."""

import re
from typing import Annotated

from fastapi import Form, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from processors.errors import Forbidden
from shutterline.console import sessions
from shutterline.console.pages import page_router, render

router = page_router()


def _own_page(path: str) -> str:
    """Never another site's address, which a browser would also make of "//host" or "/\\host"."""
    return path if re.fullmatch(r"/(?!/)[!-\[\]-~]*", path) else "/"


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "/") -> Response:
    return render(request, "sign_in.html", next=_own_page(next), fault=None)


@router.post("/sign-in")
async def sign_in(
    request: Request,
    key: Annotated[str, Form(max_length=sessions.MAX_KEY_BYTES)] = "",
    next: Annotated[str, Form()] = "/",
    username: Annotated[str, Form()] = "",  # Password managers want one.
) -> Response:
    try:
        await request.app.state.gate.admit(key.strip(), "read", "review")
    except Forbidden:
        fault = "This key opens no page. The console needs the read or review scope."
        return render(request, "sign_in.html", 403, next=_own_page(next), fault=fault)
    except HTTPException as error:
        fault = "This key is not known, or was revoked." if error.status_code == 401 else error.detail
        return render(request, "sign_in.html", error.status_code, next=_own_page(next), fault=fault)
    response = RedirectResponse(_own_page(next), 303)
    await run_in_threadpool(sessions.begin, request, response, key.strip())
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = RedirectResponse("/sign-in", 303)
    sessions.end(request, response)
    return response
