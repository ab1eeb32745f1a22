"""API keys and console sessions. Only a key's hash is stored; keys are random, so a fast hash is enough."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Literal, get_args

import structlog
from pydantic import Field

from processors.errors import InputError, NotFound, Unavailable
from processors.record import Record
from streams.storage.store import Store

Scope = Literal["upload", "read", "personal", "review", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
SESSION_SECONDS = 12 * 3600
# The blob store has an empty file here for each revoked key, so that a revocation outlives Redis.
_REVOKED = "revoked-keys"

log = structlog.get_logger(__name__)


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


class ApiKeyStore(Store):
    def create(self, name: str, scopes: tuple[Scope, ...]) -> tuple[ApiKey, str]:
        """The key's record, and the secret, which is not kept."""
        secret = f"sl_{secrets.token_urlsafe(32)}"
        now = datetime.now(UTC).isoformat(timespec="seconds")
        key = ApiKey(id=_hash(secret)[:12], name=name, scopes=scopes, created_at=now)
        self.redis.hset(self.keys.api_keys(), _hash(secret), key.model_dump_json())
        self.services.confirm_writes()
        return key, secret

    def authenticate_all(self, given: Sequence[str]) -> list[ApiKey | None]:
        distinct = list(set(given))
        stored = zip(distinct, self.redis.hmget(self.keys.api_keys(), list(map(_hash, distinct))), strict=True)
        return list(map({secret: ApiKey.model_validate_json(key) for secret, key in stored if key}.get, given))

    def _by_hash(self) -> dict[bytes, ApiKey]:
        stored = self.redis.hgetall(self.keys.api_keys())
        return {hashed: ApiKey.model_validate_json(key) for hashed, key in stored.items()}

    def all(self) -> list[ApiKey]:
        return sorted(self._by_hash().values(), key=lambda key: (key.created_at, key.id))

    def revoke(self, key_id: str) -> ApiKey:
        for hashed, key in self._by_hash().items():
            if key.id == key_id:
                self.redis.hdel(self.keys.api_keys(), hashed)
                try:
                    self.services.blobs.put(f"{_REVOKED}/{key.id}", b"")
                except (InputError, Unavailable) as error:
                    log.error("If Redis is lost, a restore will bring this revoked key back.", why=str(error))
                    self.services.confirm_writes()
                self.redis.hdel(self.keys.api_keys(), hashed)  # from a primary that took over before the file was there
                return key
        raise NotFound(f"No key has the ID {key_id}. `shutterline keys list` shows them.")

    def merge(self, saved: Mapping[bytes, bytes]) -> None:
        """Add a backup's keys, apart from those that have been revoked."""
        revoked = self._revoked() if self.config.blobs else set()
        for hashed, key in saved.items():
            if ApiKey.model_validate_json(key).id not in revoked:
                self.redis.hsetnx(self.keys.api_keys(), hashed, key)

    def drop_revoked(self) -> None:
        """For a Redis that may have lost a revocation."""
        revoked = self._revoked()
        for hashed in (hashed for hashed, key in self._by_hash().items() if key.id in revoked):
            self.redis.hdel(self.keys.api_keys(), hashed)

    def _revoked(self) -> set[str]:
        return {name.rpartition("/")[2] for name in self.services.blobs.list(_REVOKED)}

    # A console session splits a key in two: random bytes in the cookie, and the key XOR those bytes in Redis.
    # Neither half says anything about the key.

    def begin_session(self, secret: str) -> bytes:
        """Returns the cookie's half."""
        pad = secrets.token_bytes(max(32, len(secret.encode())))
        self.redis.set(self._session(pad), _xor(secret.encode(), pad), px=SESSION_SECONDS * 1000)
        return pad

    def session_secret(self, pad: bytes) -> str | None:
        half = self.redis.get(self._session(pad)) if pad else None
        return _xor(half, pad).decode() if half else None

    def end_session(self, pad: bytes) -> None:
        self.redis.unlink(self._session(pad))

    def _session(self, pad: bytes) -> str:
        return self.keys.session(hashlib.sha256(pad).hexdigest())


def _xor(a: bytes, b: bytes) -> bytes:
    return bytes(x ^ y for x, y in zip(a, b, strict=False))
