"""Small Redis operations that several features need."""

from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar, cast

from redis import Redis

from streams.events import MICROSECONDS


def clock(redis: Redis) -> int:
    """Redis's clock, which every replica shares, as a revision."""
    seconds, microseconds = redis.time()
    return seconds * MICROSECONDS + microseconds


def unlink_under(redis: Redis, root: str) -> None:
    """Delete every key whose name starts with `root`, a page at a time."""
    names = redis.scan_iter(f"{root}*", count=5000)
    while page := list(islice(names, 500)):
        redis.unlink(*page)


Result = TypeVar("Result")


def transact(redis: Redis, attempt: Callable[[Any], Result], *watched: str) -> Result:
    """`attempt` reads, calls `multi` and queues writes. It runs again if a watched key changed meanwhile."""
    return cast(Result, redis.transaction(cast(Any, attempt), *watched, value_from_callable=True))
