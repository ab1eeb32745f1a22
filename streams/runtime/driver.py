"""Faust's Kafka consumer, changed where it would lose events, stall or be unfair.

- It reads only committed transactions.
- It commits up to the first record that is not yet handled. Faust commits runs of consecutive offsets, which a
  transaction's marker or its aborted records interrupt.
- It stops fetching a topic that has enough records in hand, so that another topic's never queue behind them.
- It reports records that Kafka has deleted unread, before it skips them.
"""

import asyncio
import ssl
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
    TopicAuthorizationFailedError,
)
from faust.auth import OAuthCredentials, SASLCredentials
from faust.transport.drivers import aiokafka as faust_aiokafka

from processors.errors import Denied, Unavailable
from streams.config import Config, Sasl
from streams.runtime.kafka.client import uses_tls
from streams.runtime.kafka.rights import lacks
from streams.runtime.kafka.tokens import tokens

Partition = tuple[str, int]
Skipping = Callable[[Partition, int, int], None]
"""Told of a partition, the offset that was wanted, and the first that Kafka still has."""

_RECHECK_SECONDS = 0.05


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """aiokafka asks at each new connection. It never logs in again on an old one: the broker closes that."""

    def __init__(self, sasl: Sasl) -> None:
        self._sasl = sasl

    async def token(self) -> str:
        try:
            return (await asyncio.to_thread(tokens(self._sasl).get)).value
        except Unavailable as error:
            raise ConnectionError(str(error)) from error  # which aiokafka waits out

    def extensions(self) -> dict[str, str]:
        return self._sasl.token_extensions


def credentials(config: Config) -> Any:
    """Faust's `broker_credentials`."""
    tls, sasl, context = config.kafka_tls, config.kafka_sasl, None
    if uses_tls(config):
        context = ssl.create_default_context(cafile=tls.ca)
        if tls.certificate:
            context.load_cert_chain(tls.certificate, tls.key)
    if sasl.uses_tokens:
        return OAuthCredentials(oauth_cb=_TokenProvider(sasl), ssl_context=context)
    if sasl.username:
        password = sasl.password.get_secret_value()
        return SASLCredentials(username=sasl.username, password=password, ssl_context=context, mechanism=sasl.mechanism)
    return context


class _Thread(faust_aiokafka.AIOKafkaConsumerThread):  # type: ignore[misc]
    """Runs aiokafka. Each change to a position and to the `Driver`'s account of it is made with no `await` between."""

    def _create_worker_consumer(self, transport: Any) -> Any:
        kafka = super()._create_worker_consumer(transport)
        kafka._isolation_level = "read_committed"  # Faust has no setting for this alone
        return kafka

    async def seek_to_committed(self) -> Any:
        return await self.call_thread(self._rewind, self._ensure_consumer())

    async def _rewind(self, kafka: Any) -> dict[Partition, int | None]:
        """Faust would leave a partition that has no commit where it is, past the records that a rebalance dropped."""
        committed = {partition: await kafka.committed(partition) for partition in kafka.assignment()}
        for partition in committed.keys() & kafka.assignment():
            kafka.seek(partition, committed[partition] or 0)
        self.consumer.account = _Account()
        return committed

    async def _fetch_records(self, kafka: Any, partitions: Any, **limits: Any) -> Any:
        try:
            records = await super()._fetch_records(kafka, partitions, **limits) or {}
        except NoOffsetForPartitionError:  # it is about to be rewound
            return {}
        except OffsetOutOfRangeError as error:
            for partition, first in (await kafka.beginning_offsets(list(error.args[0]))).items():
                await asyncio.to_thread(self.consumer.skipping, partition, error.args[0][partition], first)
                if partition in kafka.assignment():
                    kafka.seek(partition, first)
            return {}
        account = self.consumer.account
        for partition, some in records.items():
            account.unhandled[partition].update(record.offset for record in some)
        for partition in kafka.assignment():
            state = kafka._subscription.subscription.assignment.state_value(partition)
            if state.has_valid_position:
                account.positions[partition] = state.position
        return records


class _Account:
    """What has been fetched since the last rewind. Readers take `positions` first, because it is written last."""

    def __init__(self) -> None:
        self.unhandled: defaultdict[Partition, set[int]] = defaultdict(set)
        self.positions: dict[Partition, int] = {}


class Driver(faust_aiokafka.Consumer):  # type: ignore[misc]
    """Set it as `app.consumer`, and call `handled` in place of acknowledging."""

    def __init__(self, app: Any, in_hand: int, skipping: Skipping) -> None:
        self.account, self._in_hand, self.skipping = _Account(), in_hand, skipping
        self._room = asyncio.Event()
        super().__init__(
            app.transport,
            callback=app.topics.on_message,
            on_partitions_revoked=app._on_partitions_revoked,
            on_partitions_assigned=app._on_partitions_assigned,
            beacon=app.beacon,
            loop=app.loop,
        )

    def handled(self, records: Iterable[Any]) -> None:
        for record in records:
            self.account.unhandled[record.tp].discard(record.offset)
        self._room.set()

    def refusal(self) -> Denied | None:
        """The right that Kafka has denied it, if any. Faust never hears of a denial that comes while it joins."""
        group = self._thread._consumer and self._thread._consumer._coordinator
        for error in self.app.crash_reason, group and group._pending_exception:
            if isinstance(error, GroupAuthorizationFailedError):
                return lacks("Read", "group", self.app.conf.id)
            if isinstance(error, TopicAuthorizationFailedError):
                return lacks("Read", "topic", str(error.args[0]))
        return None

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def _getmany(self, active_partitions: set[Partition], timeout: float) -> Any:
        in_hand: Counter[str] = Counter()
        for (topic, _), offsets in self.account.unhandled.copy().items():
            in_hand[topic] += len(offsets)
        wanted = {partition for partition in active_partitions if in_hand[partition[0]] < self._in_hand}
        if not wanted:
            self._room.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._room.wait(), timeout)
            return {}
        records = await super()._getmany(wanted, timeout if wanted == active_partitions else _RECHECK_SECONDS)
        self._read_offset.clear()  # by which Faust would drop records that come again
        return records

    def _filter_committable_offsets(self, _acknowledged: Any) -> dict[Partition, int]:
        account = self.account
        positions = {} if self.app.rebalancing else account.positions.copy()
        safe = {partition: min(account.unhandled[partition] | {at}) for partition, at in positions.items()}
        return {partition: at for partition, at in safe.items() if at != self._committed_offset[partition]}

    async def _add_gap(self, *_: Any) -> None:
        """Only Faust's own commits need gaps."""

    def verify_event_path(self, *_: Any) -> None:
        """It would log an error for each partition that is merely idle."""
