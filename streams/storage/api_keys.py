"""API keys. Only a key's hash is stored; keys are random, so a fast hash is enough."""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, cast, get_args

from pydantic import Field

from processors.errors import InputError
from processors.record import Record
from streams.services import Services

Scope = Literal["upload", "read", "personal", "review", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)


class ApiKey(Record):
    id: str
    name: Annotated[str, Field(min_length=1, max_length=200)]
    scopes: tuple[Scope, ...]
    created_at: str | None = None

    def may(self, *scopes: Scope) -> bool:
        """Whether it has any of these scopes. Admin has them all."""
        return "admin" in self.scopes or any(scope in self.scopes for scope in scopes)


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def create_key(services: Services, name: str, scopes: tuple[Scope, ...]) -> tuple[ApiKey, str]:
    """The key's record, and the secret, which is not kept."""
    secret = f"sl_{secrets.token_urlsafe(32)}"
    now = datetime.now(UTC).isoformat(timespec="seconds")
    key = ApiKey(id=_hash(secret)[:12], name=name, scopes=scopes, created_at=now)
    services.redis.hset(services.keys.api_keys(), _hash(secret), key.model_dump_json())
    services.confirm_writes()
    return key, secret


def find_key(services: Services, secret: str) -> ApiKey | None:
    stored = cast(Any, services.redis.hget(services.keys.api_keys(), _hash(secret)))
    return ApiKey.model_validate_json(stored) if stored else None


def _by_hash(services: Services) -> dict[bytes, ApiKey]:
    stored = cast(Any, services.redis.hgetall(services.keys.api_keys()))
    return {hashed: ApiKey.model_validate_json(key) for hashed, key in stored.items()}


def list_keys(services: Services) -> list[ApiKey]:
    return sorted(_by_hash(services).values(), key=lambda key: (key.created_at, key.id))


def revoke_key(services: Services, key_id: str) -> ApiKey:
    for hashed, key in _by_hash(services).items():
        if key.id == key_id:
            services.redis.hdel(services.keys.api_keys(), hashed.decode())
            services.confirm_writes()
            return key
    raise InputError(f"No key has the ID {key_id}. `shutterline keys list` shows them.")
