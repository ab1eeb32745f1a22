"""One process's connections to Redis, Kafka and the blob store, and each feature's store, opened when first used."""

import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Protocol, TypeVar

import structlog
import tenacity

from processors.errors import InputError, Unavailable
from streams.analyse.models import ModelStore
from streams.config import OR_LOCAL, Config
from streams.covers.store import CoverStore
from streams.events import MICROSECONDS, Event
from streams.listings.store import ListingStore
from streams.photos.store import PhotoStore
from streams.runtime.dead_letters import DeadLetterStore
from streams.runtime.kafka import Admin, Publisher
from streams.search.store import SearchStore
from streams.sources import Sources
from streams.spots.store import SpotStore
from streams.storage.api_keys import ApiKeyStore
from streams.storage.blobs import UNMARKED, Blobs, UnreadableBlob, open_blobs
from streams.storage.failover import Failover
from streams.storage.formats import FORMAT, check_format
from streams.storage.keys import Keys
from streams.storage.marks import MarkStore
from streams.storage.origin import MIGRATING, OriginStore
from streams.storage.redis import OUTAGES, Primary, Redis
from streams.topics import PHOTOS_EDITED, Topic
from streams.webhooks.store import WebhookStore

log = structlog.get_logger(__name__)


class _Closes(Protocol):
    def close(self) -> None: ...


Closes = TypeVar("Closes", bound=_Closes)
Kind = TypeVar("Kind", bound=Event)


def waiting_out_outages(stopping: threading.Event, *also: type[Exception]) -> tenacity.Retrying:
    """Try a block until it gets through, or until `stopping` is set."""

    def report(state: tenacity.RetryCallState) -> None:
        if state.outcome and state.attempt_number % 15 == 1:
            log.warning("waiting to start", why=str(state.outcome.exception()))

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type((*OUTAGES, *also)),
        wait=tenacity.wait_exponential(multiplier=0.1, max=2),
        stop=tenacity.stop_when_event_set(stopping),
        before_sleep=report,
        retry_error_callback=lambda _: None,
    )


class Services:
    def __init__(self, config: Config, vouch: Callable[[list[Primary]], None] | None = None) -> None:
        """Without `vouch`, Redis is used only once what it may have lost has been replayed."""
        self.config, self.failover = config, Failover(self)
        self._vouch = vouch or self.failover.vouch
        self.keys = Keys(config.prefix)
        self._cleanup = ExitStack()

    def owns(self, resource: Closes) -> Closes:
        """Close this when the services are closed."""
        self._cleanup.callback(resource.close)
        return resource

    @cached_property
    def redis(self) -> Redis:
        if not self.config.redis:
            raise InputError(f"No Redis is set. Set SHUTTERLINE_REDIS to a redis:// URL, {OR_LOCAL}")
        return self.owns(Redis(self.config.redis.get_secret_value(), self._vouch))

    @cached_property
    def blobs(self) -> Blobs:
        return open_blobs(self.config.blobs)

    @cached_property
    def sources(self) -> Sources:
        return self.owns(Sources(self.config))

    @cached_property
    def publisher(self) -> Publisher:
        return self.owns(Publisher(self.config))

    @cached_property
    def admin(self) -> Admin:
        return self.owns(Admin(self.config))

    @cached_property
    def photos(self) -> PhotoStore:
        return PhotoStore(self)

    @cached_property
    def covers(self) -> CoverStore:
        return CoverStore(self)

    @cached_property
    def listings(self) -> ListingStore:
        return ListingStore(self)

    @cached_property
    def spots(self) -> SpotStore:
        return SpotStore(self)

    @cached_property
    def search(self) -> SearchStore:
        """Raises `SearchOff` if this service keeps no index."""
        return SearchStore(self)

    @cached_property
    def webhooks(self) -> WebhookStore:
        return WebhookStore(self)

    @cached_property
    def models(self) -> ModelStore:
        return ModelStore(self)

    @cached_property
    def dead_letters(self) -> DeadLetterStore:
        return DeadLetterStore(self)

    @cached_property
    def api_keys(self) -> ApiKeyStore:
        return ApiKeyStore(self)

    @cached_property
    def origin(self) -> OriginStore:
        return OriginStore(self)

    @cached_property
    def marks(self) -> MarkStore:
        return MarkStore(self)

    def revision(self, above: int = 0) -> int:
        """A revision for something that happens now: Redis's clock, which replicas share, and higher than `above`."""
        seconds, microseconds = self.redis.time(near=self.keys.origin())
        return max(seconds * MICROSECONDS + microseconds, above + 1)

    def events_on(self, topic: Topic, kind: type[Kind]) -> Iterator[Kind]:
        """Every well-formed event of one kind that a topic holds."""
        for message in self.admin.read(topic):
            with suppress(InputError):
                if isinstance(event := topic.parse(message), kind):
                    yield event

    def prepare(self, topics: Collection[Topic]) -> None:
        """Check that the servers can keep the service's promises, and set up whatever is new."""
        self.check_durable(patient=True)
        self.origin.begin()
        self.models.begin()
        self.admin.ensure_topics(topics)
        if PHOTOS_EDITED in topics:
            self.origin.note_kafka()

    def check_redis(self) -> str:
        """Try all that the service needs of Redis, and describe it."""
        primaries = self.redis.primaries()
        on_disk = all([primary.check_durable() for primary in primaries])  # noqa: C419
        self.check_state()
        self.confirm_writes()
        first, used = primaries[0].info, sum(one.client.info("memory")["used_memory"] for one in primaries)
        name = f"Valkey {first['valkey_version']}" if "valkey_version" in first else first["redis_version"]
        shape = f"a cluster of {len(primaries)} primaries, " if primaries[0].clustered else ""
        return f"{name}, {shape}{used / 1e6:,.0f} MB in use, confirms writes to {'disk' if on_disk else 'a replica'}"

    def check_durable(self, *, patient: bool = False) -> None:
        for primary in self.redis.primaries():
            primary.check_durable(patient=patient)

    def check_state(self) -> None:
        if self.redis.exists(self.keys.restoring()):
            raise InputError("A restore was cut short, or is still running. Run `shutterline restore` to its end.")
        check_format(found := self.origin.format(), "The state in Redis", FORMAT)
        if (step := self.redis.get(self.keys.migrating())) or 0 < found < FORMAT:
            raise Unavailable(f"{MIGRATING} {step.decode()}." if step else MIGRATING)

    def check_blobs(self) -> None:
        if not self.origin.marker():
            raise Unavailable(UNMARKED)

    def probe_blobs(self) -> None:
        self.check_blobs()
        key = f"probes/{secrets.token_hex(8)}"
        self.blobs.put(key, b"probe")
        self.blobs.delete(key)

    def read_blob(self, key: str, limit: int | None = None) -> bytes:
        """Raises `UnreadableBlob`, and no outage, if this one keeps failing while the store gives others."""
        for pause in 0.1, 0.4, 0:
            try:
                return self.blobs.get(key, limit)
            except Unavailable as error:
                fault = str(error).removeprefix("The blob store is unavailable: ")
            self.check_blobs()
            time.sleep(pause)
        raise UnreadableBlob(key, fault)

    def confirm_writes(self) -> None:
        """Wait until all that Redis has been sent is on a replica or a disk. It is for what Kafka could not mend."""
        primaries = self.redis.vouched_for()
        with ThreadPoolExecutor(len(primaries)) as threads:  # each may take a second
            list(threads.map(partial(self._write_to, lasting=True), primaries))

    def probe_redis(self) -> None:
        for primary in self.redis.vouched_for():
            self._write_to(primary, lasting=False)

    def _write_to(self, primary: Primary, *, lasting: bool) -> None:
        primary.confirm_writes(self.keys.barrier(primary.slots[-1][-1]), lasting=lasting)

    def close(self) -> None:
        self._cleanup.close()
