"""The one Redis client, for a single server and for a cluster. Only this package imports redis-py."""

from redis.client import Pipeline

from streams.storage.redis.client import PAGE, Redis, Script, answers
from streams.storage.redis.commands import Value
from streams.storage.redis.errors import OUTAGES, REDIS_ERRORS
from streams.storage.redis.primaries import SINGLE_THREADED, Primary, identities

__all__ = [
    "OUTAGES",
    "PAGE",
    "REDIS_ERRORS",
    "SINGLE_THREADED",
    "Pipeline",
    "Primary",
    "Redis",
    "Script",
    "Value",
    "answers",
    "identities",
]
