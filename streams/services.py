"""One process's connections to Redis, Kafka and the blob store, each opened when first used."""

import json
import secrets
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, Protocol, TypeVar, cast

import redis
import structlog
import tenacity
from redis.backoff import NoBackoff
from redis.retry import Retry

from processors.errors import InputError, Unavailable
from streams.analyse.models import Models
from streams.config import Config
from streams.photos.store import Photos
from streams.runtime.kafka import Admin, Publisher
from streams.storage.blobs import MARKER, UNMARKED, Blobs, MissingBlob, open_blobs
from streams.storage.formats import FORMAT, check_format
from streams.storage.keys import Keys
from streams.storage.redis import clock
from streams.topics import Topic

# What a server's trouble raises, as against an event's own fault.
OUTAGES = (
    Unavailable,
    redis.ConnectionError,
    redis.TimeoutError,
    redis.OutOfMemoryError,
    redis.ReadOnlyError,
    redis.exceptions.NoPermissionError,
)

log = structlog.get_logger(__name__)


class _Closes(Protocol):
    def close(self) -> None: ...


Closes = TypeVar("Closes", bound=_Closes)


def waiting_out_outages(stopping: threading.Event) -> tenacity.Retrying:
    """Try a block until it gets through, or until `stopping` is set."""

    def report(state: tenacity.RetryCallState) -> None:
        if state.outcome and state.attempt_number % 15 == 1:
            log.warning("waiting to start", why=str(state.outcome.exception()))

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(OUTAGES),
        wait=tenacity.wait_exponential(multiplier=0.1, max=2),
        stop=tenacity.stop_when_event_set(stopping),
        before_sleep=report,
        retry_error_callback=lambda _: None,
    )


def open_redis(url: str) -> redis.Redis:
    """A client that answers in bytes. It renews a stale connection once; callers decide about longer outages."""
    try:
        return redis.Redis.from_url(
            url,
            socket_connect_timeout=1,
            socket_timeout=5,
            retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
            max_connections=1000,
            protocol=2,
        )
    except ValueError:
        raise InputError("A Redis address must be a URL, such as redis://:password@host:6379/0.") from None


class Services:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.keys = Keys(config.prefix)
        self._cleanup = ExitStack()

    def owns(self, resource: Closes) -> Closes:
        """Close this when the services are closed."""
        self._cleanup.callback(resource.close)
        return resource

    @cached_property
    def redis(self) -> redis.Redis:
        if not self.config.redis:
            raise InputError("No Redis is set. Start `shutterline up`, or set SHUTTERLINE_REDIS to a redis:// URL.")
        return self.owns(open_redis(self.config.redis.get_secret_value()))

    @cached_property
    def blobs(self) -> Blobs:
        return open_blobs(self.config.blobs)

    @cached_property
    def publisher(self) -> Publisher:
        return self.owns(Publisher(self.config))

    @cached_property
    def admin(self) -> Admin:
        return Admin(self.config)

    @cached_property
    def photos(self) -> Photos:
        return Photos(self.redis, self.keys, self.config.keep_originals)

    @cached_property
    def models(self) -> Models:
        return Models(self.config, self.redis, self.keys, self.blobs)

    def revision(self) -> int:
        """A revision for an event accepted now, by the clock that every replica shares."""
        return clock(self.redis)

    def prepare(self, topics: Iterable[Topic]) -> None:
        """Check that the servers can keep the service's promises, and set up whatever is new."""
        self.check_redis()
        self.check_state()
        if not self.redis.exists(self.keys.origin()):
            if self._stored_format() is None:
                self.blobs.put(MARKER, json.dumps({"format": FORMAT}).encode())
            self.redis.hsetnx(self.keys.origin(), "revision", str(self.revision()))
        self.redis.hsetnx(self.keys.origin(), "format", str(FORMAT))
        self.check_blobs()
        self.models.begin()
        self.admin.ensure_topics(topics)

    def check_redis(self) -> None:
        info = self.redis.info()
        if info["loading"]:  # it reports its append-only file as off until it has read it
            raise Unavailable("Redis is loading its data.")
        if tuple(map(int, str(info["redis_version"]).split(".")[:2])) < (7, 2):
            raise InputError(f"Redis {info['redis_version']} cannot confirm writes to disk. Use 7.2 or later.")
        if not info["aof_enabled"]:
            raise InputError("Redis would lose state in a crash. Set `appendonly yes` and `appendfsync always`.")
        if info["maxmemory"] and info["maxmemory_policy"] != "noeviction":
            raise InputError("Redis would evict state when it is full. Set `maxmemory-policy noeviction`.")

    def check_state(self) -> None:
        if self.redis.exists(self.keys.restoring()):
            raise InputError("A restore was cut short, or is still running. Run `shutterline restore` to its end.")
        check_format(int(cast(Any, self.redis.hget(self.keys.origin(), "format")) or 0), "The state in Redis")

    def _stored_format(self) -> int | None:
        try:
            return int(json.loads(self.blobs.get(MARKER))["format"])
        except MissingBlob:
            return None

    def check_blobs(self) -> None:
        if (found := self._stored_format()) is None:
            raise Unavailable(UNMARKED)
        check_format(found, "The blob store")

    def probe_blobs(self) -> None:
        self.check_blobs()
        key = f"probes/{secrets.token_hex(8)}"
        self.blobs.put(key, b"probe")
        self.blobs.delete(key)

    def redis_run(self) -> str:
        """Changes whenever Redis restarts."""
        return str(cast(Any, self.redis.info("server"))["run_id"])

    def confirm_writes(self) -> str:
        """Wait until all that Redis has been sent is on its disk. Returns `redis_run`."""
        # WAITAOF covers its own connection's last write, and the file is written in order.
        pipe = self.redis.pipeline(transaction=False)
        pipe.incr(self.keys.barrier())
        pipe.waitaof(1, 0, 4000)
        pipe.info("server")
        try:
            _, (on_disk, _), info = pipe.execute()
        except redis.ResponseError as error:
            raise Unavailable(f"Redis cannot store writes: {error}") from error
        if not on_disk:
            raise Unavailable("Redis has not confirmed its writes to disk.")
        return str(info["run_id"])

    def close(self) -> None:
        self._cleanup.close()
