"""Who is calling, what their key allows, and how often they may ask."""

import hmac
import threading
import time
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Security
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer

from processors.errors import Forbidden, Unavailable
from shutterline.api.guards.batches import Batched
from shutterline.settings import Settings
from streams.services import Services
from streams.storage.api_keys import ApiKey, Scope
from streams.storage.origin import RECHECK_SECONDS

_BURST_SECONDS = 10


class Gate:
    def __init__(self, settings: Settings, services: Services) -> None:
        self._services, self._rate = services, settings.requests_per_second
        self._admin_secret = settings.api_key.get_secret_value().encode() if settings.api_key else None
        self._admin = ApiKey(id="settings", name="admin", scopes=("admin",))
        self._spent_until: dict[str, float] = {}
        self._authenticate = Batched[str, ApiKey | None](lambda given: services.api_keys.authenticate_all(given))
        self._check = Batched(self._check_for, most=10_000)
        self.prepared = threading.Event()
        self.refusal: str | None = None
        """What a server denies, if that is why the service is not prepared."""

    def _check_for(self, callers: list[None]) -> list[None]:
        """One check, begun after they all came."""
        self._services.origin.check_serving()
        return callers

    async def check_serving(self) -> None:
        if not self.prepared.is_set():
            raise Unavailable("The service is waiting for its servers. /readyz says which.")
        if time.monotonic() - self._services.origin.checked > RECHECK_SECONDS:
            await self._check(None)

    async def admit(self, secret: str | None, *scopes: Scope) -> ApiKey:
        """The caller's key, if it has any of the scopes."""
        if secret:
            await self.check_serving()
        if secret and self._admin_secret and hmac.compare_digest(secret.encode(), self._admin_secret):
            key: ApiKey | None = self._admin
        else:
            key = await self._authenticate(secret) if secret else None
        if key is None:
            raise HTTPException(401, "Send a valid key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"})
        if not key.may(*scopes):
            raise Forbidden(f"This call needs a key with the {' or '.join(scopes)} scope.")
        self._spend(key)
        return key

    def _spend(self, key: ApiKey) -> None:
        """The generic cell rate algorithm: each request moves a deadline, which may run only so far ahead."""
        now = time.monotonic()
        spent_until = max(now, self._spent_until.get(key.id, now))
        if spent_until - now >= _BURST_SECONDS:
            raise HTTPException(429, f"A key may make {self._rate:g} requests a second.")
        self._spent_until[key.id] = spent_until + 1 / self._rate


class Guard(HTTPBearer):
    """A dependency that gives the caller's key, once `GuardedRoute` has called `admit`."""

    def __init__(self, *scopes: Scope) -> None:
        super().__init__(auto_error=False, scheme_name="key", description="An API key, from `shutterline keys create`.")
        self.scopes = scopes

    async def admit(self, request: Request) -> None:
        """Refuse a caller who has none of the scopes."""
        given = await super().__call__(request)
        request.state.key = await request.app.state.gate.admit(given and given.credentials, *self.scopes)

    async def __call__(self, request: HTTPConnection) -> Any:
        return request.state.key


def needs(*scopes: Scope) -> Any:
    return Security(Guard(*scopes), scopes=scopes)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Service = Annotated[Services, Depends(_services)]
Reader = Annotated[ApiKey, needs("read")]
Uploader = Annotated[ApiKey, needs("upload")]
Personal = Annotated[ApiKey, needs("personal")]
Reviewer = Annotated[ApiKey, needs("review")]
Admin = Annotated[ApiKey, needs("admin")]
