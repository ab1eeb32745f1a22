"""A client that talks only to primaries which have been vouched for, and the few steps that every store needs."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import redis
from more_itertools import chunked
from redis._parsers.helpers import parse_info
from redis.backoff import ConstantBackoff
from redis.client import Pipeline
from redis.retry import Retry

from processors.errors import InputError, Unavailable
from streams.storage.redis.cluster import ClusterNode, RedisCluster
from streams.storage.redis.commands import Commands, Key, Value
from streams.storage.redis.errors import OUTAGES, REDIS_ERRORS
from streams.storage.redis.primaries import OPTIONS, RETRY, Finder, Primary, identities, identity_in, owns_no_slot

Result = TypeVar("Result")

PAGE = 500
"""How many keys one call reads or writes. Redis serves nobody else meanwhile."""
LOOK_SECONDS = 1.0
"""How often a client in use checks that its address still leads to the servers that it is connected to."""


class Script:
    """Lua that works on the keys of one slot. `ARGV[1]` is the start of all their names."""

    def __init__(self, text: str) -> None:
        self.text, self.sha = text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


class Redis(Commands):
    """`vouch` is called before any primary is used, and whenever they change. While it raises, every command does."""

    def __init__(self, url: str, vouch: Callable[[list[Primary]], None] = lambda primaries: None) -> None:
        self._url, self._vouch, self._finder = url, vouch, Finder(url)
        self._client: Any = None
        self._known = frozenset[str]()
        self._next_look, self._looking = 0.0, threading.RLock()

    def connected(self) -> Any:
        """redis-py's client for the present primaries."""
        if self._known and time.monotonic() > self._next_look:
            self._next_look = time.monotonic() + LOOK_SECONDS
            try:
                if self.identities() != self._known:
                    self._known = frozenset()
            except (*OUTAGES, InputError):
                if not isinstance(self._client, RedisCluster):  # its connections may lead to what is now a replica
                    self._known = frozenset()
                    raise
        if not self._known:
            self._look()
        return self._client

    def _look(self) -> None:
        if not self._looking.acquire(timeout=OPTIONS["socket_timeout"]):
            raise Unavailable("Redis does not answer.")
        try:
            if not self._known:
                self._vouch(primaries := self.primaries())
                self._client = self._open(primaries)
                self._known = identities(primaries)
                self._next_look = time.monotonic() + LOOK_SECONDS
        finally:
            self._looking.release()

    def _open(self, primaries: list[Primary]) -> Any:
        """Connections that are still open on the client before this one end with their last user."""
        vouched, clustered = identities(primaries), primaries[0].clustered

        def admit(connection: Any) -> None:
            if not clustered:
                connection.on_connect()
            connection.send_command("INFO", "server", "replication")
            identity = identity_in(parse_info(connection.read_response()))
            if identity in vouched or identity in self._known:
                return
            if identity and clustered:
                connection.send_command("CLUSTER", "NODES")
                if owns_no_slot(connection.read_response()):
                    return
            self._next_look = 0
            if identity and self._known and self.connected() and identity in self._known:
                return
            raise redis.ConnectionError("Redis has a new primary." if identity else "This Redis is now a replica.")

        if not clustered:
            return redis.Redis.from_url(self._url, **OPTIONS, retry=RETRY, redis_connect_func=admit)
        nodes = [ClusterNode(*primary.address) for primary in primaries]
        retry = Retry(ConstantBackoff(0.02), 2)
        try:
            return RedisCluster(url=self._url, startup_nodes=nodes, **OPTIONS, retry=retry, redis_connect_func=admit)
        except redis.exceptions.RedisClusterException as error:
            if "``db``" in str(error):
                raise InputError("Redis Cluster has only database 0. Take the number off its URL.") from None
            raise

    def primaries(self) -> list[Primary]:
        """As they are now, vouched for or not."""
        return self._finder.find()

    def vouched_for(self) -> list[Primary]:
        """The primaries as they are now, once they are those in use."""
        primaries = self.primaries()
        found = identities(primaries)
        self._next_look = self._next_look if found == self._known else 0
        self.connected()
        if found != self._known:
            raise Unavailable("Redis has a new primary.")
        return primaries

    def identities(self) -> frozenset[str]:
        """No write has been lost for as long as these stay the same."""
        return identities(self.primaries())

    def close(self) -> None:
        self._finder.close()
        if self._client:
            self._client.close()

    def pipeline(self, transaction: bool = True) -> Pipeline:
        """A transaction stays within one slot. Anything else keeps its order only within each."""
        pipe: Pipeline = self.connected().pipeline(transaction=transaction)
        return pipe

    def transact(self, attempt: Callable[[Pipeline], Result], *watched: Key) -> Result:
        """`attempt` reads, calls `multi` and queues writes. It runs again if a watched key changed meanwhile."""
        result: Result = self.connected().transaction(attempt, *watched, value_from_callable=True)
        return result

    def run(self, script: Script, calls: Iterable[Sequence[Value]]) -> list[Any]:
        """Run a script once for each call, in one round trip. A call is the start of its keys' names, then more."""
        # Redis holds back a command on two missing keys while their slot is being moved, so no script meets half of it.
        commands = [(2, f"{call[0]!s}/1", f"{call[0]!s}/2", *call) for call in calls]
        if not commands:
            return []
        pipe = self.pipeline(transaction=False)
        for command in commands:
            pipe.execute_command("EVALSHA", script.sha, *command)
        answers: list[Any] = pipe.execute(raise_on_error=False)
        for at, answer in enumerate(answers):
            if isinstance(answer, redis.exceptions.NoScriptError):
                answers[at] = self.execute_command("EVAL", script.text, *commands[at])
            elif isinstance(answer, Exception):
                raise answer
        return answers

    def mget(self, keys: Iterable[Key]) -> list[bytes | None]:
        """On a cluster, they are not read at one moment."""
        names = list(keys)
        if not names:
            return []
        if not isinstance(client := self.connected(), RedisCluster):
            return list(client.mget(names))
        pipe = self.pipeline(transaction=False)
        for name in names:
            pipe.get(name)
        return pipe.execute()

    def time(self, near: str) -> tuple[int, int]:
        """By the clock of the primary that holds this key."""
        client = self.connected()
        where = {"target_nodes": client.get_node_from_key(near)} if isinstance(client, RedisCluster) else {}
        seconds, microseconds = client.time(**where)
        return seconds, microseconds

    def page(self, key: Key, offset: int, limit: int, *, highest_first: bool = False) -> tuple[list[str], int]:
        """Some members of a sorted set, and how many it has."""
        pipe = self.pipeline(transaction=False)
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
        """Every key whose name starts with `root`. One may come twice. It ends in an outage if it could miss one."""
        primaries = self.vouched_for()
        for primary in primaries:
            yield from primary.client.scan_iter(f"{root}*", count=2 * PAGE)
        self.check_unmoved(primaries)

    def check_unmoved(self, primaries: list[Primary]) -> None:
        """Raise `Unavailable` if going through these one by one may have missed a key."""
        before, after = ({(one.identity, one.slots) for one in some} for some in (primaries, self.primaries()))
        if before != after or any(primary.is_resharding() for primary in primaries):
            raise Unavailable("Redis failed over, or moved slots, while its keys were being listed. Try again.")

    def unlink_under(self, root: str) -> None:
        for page in chunked(self.keys_under(root), PAGE):
            self.unlink(*page)


def answers(url: str) -> bool:
    """Whether a Redis is there, and has loaded its data."""
    with suppress(*REDIS_ERRORS), redis.Redis.from_url(url, socket_timeout=5, retry=None) as client:
        return bool(client.ping())
    return False
