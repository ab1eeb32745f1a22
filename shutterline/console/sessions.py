"""Who is signed in, and whether a change really comes from one of the console's own pages.

A key is split in two: random bytes in the cookie, and the key XOR those bytes in Redis. Neither half says anything
about it. Every request puts them together and goes through the API's gate, so a revoked key stops at once.
"""

import hashlib
import secrets
from typing import Annotated, Any, cast
from urllib.parse import urlsplit

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool

from processors.errors import Forbidden
from streams.services import Services
from streams.storage.api_keys import ApiKey, Scope

LIFETIME = 12 * 3600
MAX_KEY_BYTES = 1000


def _cookie(request: Request) -> str:
    """Browsers send a host's cookies to all its ports, and one machine may run several stacks."""
    return f"shutterline-{request.url.port or 'session'}"


def _place(services: Services, pad: bytes) -> str:
    return services.keys("console-session", hashlib.sha256(pad).hexdigest())


def _xor(a: bytes, b: bytes) -> bytes:
    return bytes(x ^ y for x, y in zip(a, b, strict=False))


def _pad(request: Request) -> bytes:
    try:
        return bytes.fromhex(request.cookies.get(_cookie(request), ""))
    except ValueError:
        return b""


def begin(request: Request, response: Response, secret: str) -> None:
    services: Services = request.app.state.services
    pad = secrets.token_bytes(max(32, len(secret.encode())))
    services.redis.set(_place(services, pad), _xor(secret.encode(), pad), ex=LIFETIME)
    # Behind a proxy that ends TLS, only the browser's Origin says that the page is on HTTPS.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
    response.set_cookie(_cookie(request), pad.hex(), LIFETIME, httponly=True, samesite="lax", secure=secure)


def end(request: Request, response: Response) -> None:
    services: Services = request.app.state.services
    services.redis.delete(_place(services, _pad(request)))
    response.delete_cookie(_cookie(request))


def _secret(request: Request) -> str | None:
    services: Services = request.app.state.services
    pad = _pad(request)
    half = cast("bytes | None", services.redis.get(_place(services, pad))) if pad else None
    return _xor(half, pad).decode() if half else None


def check_origin(request: Request) -> None:
    """Browsers say where a request comes from: in Sec-Fetch-Site, or on plain HTTP only in Origin."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site not in (None, "same-origin") or (not site and origin and urlsplit(origin).netloc != request.url.netloc):
        raise Forbidden("This request comes from another site, so it was refused.")


def signed_in(*scopes: Scope) -> Any:
    """A dependency that gives the session's key, and refuses one that has none of these scopes."""

    async def caller(request: Request) -> ApiKey:
        # Another site can make a browser send a form, but not a header.
        if request.method != "GET" and "hx-request" not in request.headers:
            raise Forbidden("Changes are accepted only from the console's own pages.")
        secret = await run_in_threadpool(_secret, request)
        key: ApiKey = await request.app.state.gate.admit(secret, "read", "review")
        request.state.key = key
        if not key.may(*scopes):
            raise Forbidden(f"This needs a key with the {' or '.join(scopes)} scope.")
        return key

    return Depends(caller)


Anyone = Annotated[ApiKey, signed_in("read", "review")]
Reader = Annotated[ApiKey, signed_in("read")]
Uploader = Annotated[ApiKey, signed_in("upload")]
Reviewer = Annotated[ApiKey, signed_in("review")]
Admin = Annotated[ApiKey, signed_in("admin")]
