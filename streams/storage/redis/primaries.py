"""The servers that hold the state: finding them from an address, and what is asked of each by itself."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from processors.errors import InputError, Unavailable
from streams.storage.slots import SLOTS

SINGLE_THREADED = "vset-force-single-threaded-execution"
OPTIONS: dict[str, Any] = {"socket_connect_timeout": 1, "socket_timeout": 5, "max_connections": 1000, "protocol": 2}
RETRY = Retry(NoBackoff(), 1, (redis.ConnectionError,))
"""A stale connection is renewed once. Callers decide about longer outages."""
# The first release of each line in which VREM waits for background searches.
_VREM_FIXED = ((8, 2, 9), (8, 4, 6), (8, 6, 6), (8, 8, 2), (8, 10, 1))
_CONFIRM_MS = 4000

Address = tuple[str, int]
Info = dict[str, Any]


def identity_in(info: Info) -> str | None:
    """Changes whenever a primary restarts or is promoted, which is when it can lose writes. None for a replica."""
    return f"{info['run_id']}-{str(info['master_replid2'])[:8]}" if info["role"] == "master" else None


@contextmanager
def needing(commands: str) -> Iterator[None]:
    """Name a command that an ACL or a managed service refuses."""
    try:
        yield
    except redis.ResponseError as error:
        if isinstance(error, redis.exceptions.NoPermissionError) or "unknown command" in str(error):
            raise InputError(f"Redis refuses {commands}, which Shutterline needs. Allow it: {error}") from None
        raise


@dataclass(frozen=True)
class Primary:
    client: Any
    """Reaches this server alone."""
    address: Address
    info: Info
    """Its `server` and `replication` sections."""
    slots: tuple[range, ...]

    @property
    def identity(self) -> str:
        return identity_in(self.info) or ""

    @property
    def clustered(self) -> bool:
        return "cluster" in (self.info.get("redis_mode"), self.info.get("server_mode"))

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, str(self.info["redis_version"]).split(".")))

    @property
    def name(self) -> str:
        return "Redis at {}:{}".format(*self.address) if self.clustered else "Redis"

    def knows(self, command: str) -> bool:
        with needing("COMMAND INFO"):
            return any(self.client.execute_command("COMMAND INFO", command))

    def is_resharding(self) -> bool:
        return self.clustered and b"[" in _own_line(self.client.execute_command("CLUSTER", "NODES"))

    def can_crash_in_search(self) -> bool:
        """Whether removing a vector can free memory that a search in another thread still reads."""
        if self.version >= next((fixed for fixed in _VREM_FIXED if fixed[:2] >= self.version[:2]), self.version):
            return False
        return self._setting(SINGLE_THREADED) != "yes"

    def _setting(self, name: str) -> str | None:
        with suppress(redis.ResponseError):  # managed services refuse CONFIG
            return str(self.client.config_get(name).get(name))
        return None

    def check_durable(self, *, patient: bool = False) -> bool:
        """Refuse a server that could lose everything. Returns whether it confirms writes to its own disk.

        With `patient`, one that has been promoted may still be waiting for a replica of its own.
        """
        info = self.client.info()
        if info["loading"]:  # it reports its append-only file as off until it has read it
            raise Unavailable(f"{self.name} is loading its data.")
        if self.version < (7,):
            raise InputError(f"{self.name} is version {info['redis_version']}. Use 7.0 or later.")
        if info["maxmemory"] and info["maxmemory_policy"] != "noeviction":
            raise InputError(f"{self.name} would evict state when it is full. Set `maxmemory-policy noeviction`.")
        if not info["aof_enabled"]:
            fault = "would lose state in a crash. Set `appendonly yes`"
        elif self.version < (7, 2):
            fault = f"is version {info['redis_version']}, which cannot confirm writes to disk. Use 7.2 or later"
        elif self._setting("appendfsync") == "no":
            fault = "never confirms writes to disk, under `appendfsync no`. Set `appendfsync everysec` or `always`"
        else:
            return True
        if info["connected_slaves"] or (patient and info["second_repl_offset"] > 0):
            return False
        raise InputError(f"{self.name} {fault}, or give it a replica.")

    def confirm_writes(self, barrier: str, *, lasting: bool) -> None:
        """Write to one of its keys. With `lasting`, wait until all that it has been sent is on a replica or a disk."""
        # Both waits cover their own connection's last write, and writes are passed on in order.
        pipe = self.client.pipeline(transaction=False)
        pipe.incr(barrier)
        if replicas := lasting and self.info["connected_slaves"]:
            pipe.wait(1, _CONFIRM_MS)
            pipe.wait(replicas, _CONFIRM_MS // 8)
        elif lasting:
            pipe.waitaof(1, 0, _CONFIRM_MS)
        try:
            with needing("WAIT or WAITAOF"):
                answers = pipe.execute()
        except redis.ResponseError as error:
            if "WAITAOF" in str(error):
                raise Unavailable(f"{self.name} has neither a replica nor a disk to confirm a write.") from error
            raise Unavailable(f"{self.name} cannot store writes: {error}") from error
        if replicas and not answers[1]:
            raise Unavailable(f"No replica of {self.name} has confirmed its writes.")
        if lasting and not replicas and not answers[1][0]:
            raise Unavailable(f"{self.name} has not confirmed its writes to disk. Is `appendfsync no` set?")

    def rewrite_log(self) -> str | None:
        """Have the append-only file, if there is one, written anew. Returns Redis's reason if it refuses."""

        def when_idle() -> Info:
            while (info := self.client.info("persistence"))["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]:
                time.sleep(0.05)
            return dict(info)

        if not self.client.info("persistence").get("aof_enabled"):
            return None
        when_idle()  # one that is under way began too early
        try:
            self.client.execute_command("BGREWRITEAOF")
        except redis.ResponseError as error:
            if "already in progress" not in str(error):
                return str(error)
        if when_idle()["aof_last_bgrewrite_status"] != "ok":
            raise RuntimeError("Redis could not rewrite its append-only file. Its log says why.")
        return None


def identities(primaries: Iterable[Primary]) -> frozenset[str]:
    return frozenset(primary.identity for primary in primaries)


def _own_line(nodes: bytes) -> bytes:
    return next(line for line in nodes.splitlines() if b"myself" in line)


def owns_no_slot(nodes: bytes) -> bool:
    """From a node's answer to CLUSTER NODES. The eight fields before its slots may be followed by imports."""
    return all(field.startswith(b"[") for field in _own_line(nodes).split()[8:])


class Finder:
    """Finds the primaries behind an address, which may be that of any node of a cluster."""

    def __init__(self, url: str) -> None:
        try:
            self._options = OPTIONS | dict(parse_url(url))
        except ValueError:
            raise InputError("A Redis address must be a URL, such as redis://:password@host:6379/0.") from None
        self._named: Address = self._options.get("host", "localhost"), self._options.get("port", 6379)
        self._nodes: list[Address] = []
        self._clients: dict[Address, Any] = {}

    def find(self) -> list[Primary]:
        if not self._nodes:
            # On a new connection, since the address may lead to another server by now.
            with closing(self._connect(self._named)) as fresh:
                only = Primary(self._client(self._named), self._named, _info(fresh), (range(SLOTS),))
            if not only.clustered:
                return [self._alone(only)]
        fault: Exception | None = None
        for address in dict.fromkeys([*self._nodes, self._named]):
            try:
                layout = self._layout(address)
                break
            except (redis.ConnectionError, redis.TimeoutError, Unavailable) as error:
                fault = error
        else:
            raise Unavailable(f"Redis Cluster is unavailable: {fault}")
        primaries = [Primary(self._client(at), at, _info(self._client(at)), tuple(own)) for at, own in layout.items()]
        if not all(primary.identity for primary in primaries):
            raise Unavailable("Redis Cluster is in the middle of a failover.")
        return primaries

    def _alone(self, primary: Primary) -> Primary:
        if not primary.identity:
            raise Unavailable("Redis's address leads to a replica. Point it at the primary.")
        primary.client.connection_pool.disconnect(inuse_connections=False)
        return primary

    def _layout(self, asked: Address) -> dict[Address, list[range]]:
        pipe = self._client(asked).pipeline(transaction=False)
        with needing("CLUSTER INFO or CLUSTER SLOTS"):
            state, spans = pipe.execute_command("CLUSTER", "INFO").execute_command("CLUSTER", "SLOTS").execute()
        if b"cluster_state:ok" not in state:  # also what a node says that is cut off from the others
            raise Unavailable("it reports that some slots have no primary")
        layout, nodes = dict[Address, list[range]](), [asked]
        for first, last, *holders in sorted(spans):
            addresses = [(host.decode() if host else asked[0], port) for host, port, *_ in holders]
            layout.setdefault(addresses[0], []).append(range(first, last + 1))
            nodes += addresses
        self._nodes = list(dict.fromkeys(nodes))
        return layout

    def _connect(self, address: Address) -> Any:
        where: Info = {} if address == self._named else {"host": address[0], "port": address[1]}
        return redis.Redis.from_pool(redis.ConnectionPool(**self._options | where, retry=RETRY))

    def _client(self, address: Address) -> Any:
        return self._clients.get(address) or self._clients.setdefault(address, self._connect(address))

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()


def _info(client: Any) -> Info:
    with needing("INFO"):
        server, replication = client.pipeline(transaction=False).info("server").info("replication").execute()
    if "master_replid2" not in replication or "run_id" not in server:
        raise InputError("Redis's INFO has no `run_id` or `master_replid2`, by which Shutterline notices a failover.")
    return dict(server | replication)
