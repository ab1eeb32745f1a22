"""The one Redis client: typed commands, and the few steps that every store needs."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

import redis
from more_itertools import chunked
from redis.backoff import NoBackoff
from redis.client import Pipeline
from redis.commands.core import Script
from redis.retry import Retry

from processors.errors import InputError, Unavailable

__all__ = ["OUTAGES", "PAGE", "Pipeline", "Redis", "RedisError", "Value", "answers", "open_redis"]

Result = TypeVar("Result")
Key = str | bytes
Value = str | bytes | float
RedisError = redis.RedisError

PAGE = 500
"""How many keys one call reads or writes. Redis serves nobody else meanwhile."""
OUTAGES = (
    Unavailable,
    redis.ConnectionError,
    redis.TimeoutError,
    redis.OutOfMemoryError,
    redis.ReadOnlyError,
    redis.exceptions.NoPermissionError,
)
"""What a server's trouble raises, as against an event's own fault."""
# The first release of each line in which VREM waits for background searches.
_VREM_FIXED = ((8, 2, 9), (8, 4, 6), (8, 6, 6), (8, 8, 2), (8, 10, 1))
SINGLE_THREADED = "vset-force-single-threaded-execution"

if TYPE_CHECKING:

    class _Commands:
        """What redis-py answers when it is synchronous and does not decode. Its own types allow for both."""

        connection_pool: redis.ConnectionPool

        @classmethod
        def from_url(cls, url: str, **options: Any) -> Self: ...
        def close(self) -> None: ...
        def pipeline(self, transaction: bool = True) -> Pipeline: ...
        def transaction(
            self, attempt: Callable[[Pipeline], Result], *keys: Key, value_from_callable: bool
        ) -> Result: ...
        def eval(self, script: str, keys: int, *arguments: Value) -> Any: ...
        def register_script(self, script: str) -> Script: ...
        def execute_command(self, *command: Value) -> Any: ...
        def info(self, section: str | None = None) -> dict[str, Any]: ...
        def config_get(self, name: str) -> dict[str, str]: ...
        def time(self) -> tuple[int, int]: ...
        def client_pause(self, milliseconds: int, all: bool) -> bool: ...
        def client_unpause(self) -> bool: ...
        def exists(self, *keys: Key) -> int: ...
        def unlink(self, *keys: Key) -> int: ...
        def scan_iter(self, match: str, count: int) -> Iterator[bytes]: ...
        def restore(self, key: Key, ttl: int, dump: bytes, replace: bool) -> bytes: ...
        def get(self, key: Key) -> bytes | None: ...
        def mget(self, keys: Iterable[Key]) -> list[bytes | None]: ...
        def set(self, key: Key, value: Value, *, nx: bool = False, px: int | None = None) -> bool | None: ...
        def mset(self, values: Mapping[str, Value]) -> bool: ...
        def incr(self, key: Key) -> int: ...
        def hget(self, key: Key, field: Key) -> bytes | None: ...
        def hmget(self, key: Key, fields: Iterable[Key]) -> list[bytes | None]: ...
        def hgetall(self, key: Key) -> dict[bytes, bytes]: ...
        def hscan_iter(self, key: Key, *, count: int) -> Iterator[tuple[bytes, bytes]]: ...
        def hlen(self, key: Key) -> int: ...
        def hset(self, key: Key, field: Key, value: Value) -> int: ...
        def hsetnx(self, key: Key, field: Key, value: Value) -> int: ...
        def hincrby(self, key: Key, field: Key, amount: int = 1) -> int: ...
        def hdel(self, key: Key, *fields: Key) -> int: ...
        def smembers(self, key: Key) -> Iterable[bytes]: ...
        def sscan_iter(self, key: Key, *, count: int) -> Iterator[bytes]: ...
        def srem(self, key: Key, *members: Key) -> int: ...
        def zadd(self, key: Key, scores: Mapping[str, float], *, gt: bool = False) -> int: ...
        def zcard(self, key: Key) -> int: ...
        def zmscore(self, key: Key, members: Iterable[Key]) -> list[float | None]: ...
        def zrange(self, key: Key, first: int, last: int, desc: bool = False) -> list[bytes]: ...
        def zrangebylex(self, key: Key, low: Key, high: Key, start: int, count: int) -> list[bytes]: ...
        def zrangebyscore(self, key: Key, low: float, high: float) -> list[bytes]: ...
        def zscan_iter(self, key: Key, *, count: int) -> Iterator[tuple[bytes, float]]: ...
        def zrem(self, key: Key, *members: Key) -> int: ...

else:
    _Commands = redis.Redis


class Redis(_Commands):
    def transact(self, attempt: Callable[[Pipeline], Result], *watched: Key) -> Result:
        """`attempt` reads, calls `multi` and queues writes. It runs again if a watched key changed meanwhile."""
        return self.transaction(attempt, *watched, value_from_callable=True)

    def page(self, key: Key, offset: int, limit: int, *, highest_first: bool = False) -> tuple[list[str], int]:
        """Some members of a sorted set, and how many it has."""
        pipe = self.pipeline()
        pipe.zrange(key, offset, offset + limit - 1, highest_first)
        pipe.zcard(key)
        members, total = pipe.execute()
        return [member.decode() for member in members], total

    def first_score(self, key: Key, *, highest: bool = False) -> float:
        """The lowest or highest score in a sorted set, or 0."""
        found = self.execute_command("ZRANGE", key, 0, 0, *(["REV"] if highest else []), "WITHSCORES")
        return float(found[1]) if found else 0

    def sizes(self, keys: Iterable[Key]) -> list[int]:
        """Of sorted sets, in one round trip."""
        pipe = self.pipeline(transaction=False)
        for key in keys:
            pipe.zcard(key)
        return pipe.execute()

    def keys_under(self, root: str) -> Iterator[bytes]:
        """Every key whose name starts with `root`. One may come twice."""
        return self.scan_iter(f"{root}*", count=2 * PAGE)

    def unlink_under(self, root: str) -> None:
        for page in chunked(self.keys_under(root), PAGE):
            self.unlink(*page)

    def version(self) -> tuple[int, ...]:
        return tuple(map(int, str(self.info("server")["redis_version"]).split(".")))

    def can_crash_in_search(self) -> bool:
        """Whether removing a vector can free memory that a search in another thread still reads."""
        version = self.version()
        if version >= next((fixed for fixed in _VREM_FIXED if fixed[:2] >= version[:2]), version):
            return False
        with suppress(redis.ResponseError):  # managed services refuse CONFIG
            return self.config_get(SINGLE_THREADED).get(SINGLE_THREADED) != "yes"
        return True

    def run_id(self) -> str:
        """Changes whenever Redis restarts."""
        return str(self.info("server")["run_id"])

    def check_durable(self) -> None:
        """Refuse a Redis that could lose state."""
        info = self.info()
        if info["loading"]:  # it reports its append-only file as off until it has read it
            raise Unavailable("Redis is loading its data.")
        if self.version() < (7, 2):
            raise InputError(f"Redis {info['redis_version']} cannot confirm writes to disk. Use 7.2 or later.")
        if not info["aof_enabled"]:
            raise InputError("Redis would lose state in a crash. Set `appendonly yes` and `appendfsync always`.")
        if info["maxmemory"] and info["maxmemory_policy"] != "noeviction":
            raise InputError("Redis would evict state when it is full. Set `maxmemory-policy noeviction`.")

    def rewrite_log(self) -> str | None:
        """Have the append-only file, if there is one, written anew. Returns Redis's reason if it refuses."""

        def when_idle() -> dict[str, Any]:
            while (info := self.info("persistence"))["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]:
                time.sleep(0.05)
            return info

        if not self.info("persistence").get("aof_enabled"):
            return None
        when_idle()  # one that is under way began too early
        try:
            self.execute_command("BGREWRITEAOF")
        except redis.ResponseError as error:
            if "already in progress" not in str(error):
                return str(error)
        if when_idle()["aof_last_bgrewrite_status"] != "ok":
            raise RuntimeError("Redis could not rewrite its append-only file. Its log says why.")
        return None

    def confirm_writes(self, barrier: str) -> str:
        """Wait until all that Redis has been sent is on its disk, and return its `run_id`."""
        # WAITAOF covers its own connection's last write, and the file is written in order.
        pipe = self.pipeline(transaction=False)
        pipe.incr(barrier)
        pipe.waitaof(1, 0, 4000)
        pipe.info("server")
        try:
            _, (on_disk, _), info = pipe.execute()
        except redis.ResponseError as error:
            raise Unavailable(f"Redis cannot store writes: {error}") from error
        if not on_disk:
            raise Unavailable("Redis has not confirmed its writes to disk.")
        return str(info["run_id"])


def open_redis(url: str) -> Redis:
    """It renews a stale connection once; callers decide about longer outages."""
    try:
        return Redis.from_url(
            url,
            socket_connect_timeout=1,
            socket_timeout=5,
            retry=Retry(NoBackoff(), 1, (redis.ConnectionError,)),
            max_connections=1000,
            protocol=2,
        )
    except ValueError:
        raise InputError("A Redis address must be a URL, such as redis://:password@host:6379/0.") from None


def answers(url: str) -> bool:
    """Whether a Redis is there, and has loaded its data."""
    try:
        with redis.Redis.from_url(url, socket_timeout=5, retry=None) as client:
            return bool(client.ping())
    except RedisError:
        return False
