"""Publishing, through confluent-kafka."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from functools import partial

from confluent_kafka import (
    KafkaError,
    KafkaException,
    Producer,
)

from processors.errors import Denied, Unavailable, Unconfirmed
from streams.config import Config
from streams.events import Event
from streams.runtime.kafka.client import TIMEOUT, client_settings, prefixed
from streams.runtime.kafka.errors import Link
from streams.runtime.kafka.rights import needing
from streams.topics import Message, Topic


class Publisher:
    """Sends events and waits until Kafka has them. Threads may share it."""

    def __init__(self, config: Config, *, long_records: bool = False) -> None:
        """`long_records` are those that only fit Kafka's limit when compressed, as their first producer sent them."""
        self._config, self._link = config, Link(config)
        self._suspect = False
        self._closed = threading.Event()
        # Not idempotent: handlers take repeats in any order, and that producer's errors can be fatal.
        settings = {
            "acks": "all",
            "linger.ms": 1,
            "message.timeout.ms": int(TIMEOUT * 1000),
            "partitioner": "murmur2_random",  # Java's, so other producers choose the same partition for a key
            "topic.metadata.propagation.max.ms": 2000,
            "error_cb": self._on_error,
        }
        if long_records:
            settings |= {"compression.type": "zstd", "compression.level": 12, "message.max.bytes": 10**9}
        with self._link.translating():
            self._producer = Producer(client_settings(config) | settings)
        self._poller = threading.Thread(target=self._poll, name="kafka-publisher", daemon=True)
        self._poller.start()

    def _poll(self) -> None:
        while not self._closed.is_set():
            self._producer.poll(0.1)  # `close` waits this long

    def _on_error(self, error: KafkaError) -> None:
        self._link.note(error)
        self._suspect = True

    def _on_delivery(self, delivery: Future[None], error: KafkaError | None, _message: object) -> None:
        if error:
            self._suspect = True
            delivery.set_exception(KafkaException(error))
        else:
            delivery.set_result(None)

    def check(self) -> None:
        """Raise `Unavailable` within a second unless Kafka answers."""
        with self._link.translating():
            self._producer.list_topics(prefixed(self._config, "photos.uploaded"), timeout=1)
        self._suspect = False

    def check_if_suspect(self) -> None:
        if self._suspect:
            self.check()

    def send(self, topic: Topic, events: Iterable[Event]) -> None:
        self.send_raw(list(map(topic.message, events)))

    def send_raw(self, messages: Sequence[Message]) -> None:
        """A timestamp of 0 means now."""
        if not messages:
            return
        self.check_if_suspect()
        try:
            self._deliver(messages)
        except Denied:
            raise
        except Unavailable as outage:
            raise Unconfirmed(f"{outage}. What was sent may still take effect.") from outage

    def _deliver(self, messages: Sequence[Message]) -> None:
        deliveries: list[tuple[str, Future[None]]] = [(prefixed(self._config, m.topic), Future()) for m in messages]
        with self._link.translating():
            for message, (topic, delivery) in zip(messages, deliveries, strict=True):
                with needing("Write", "topic", topic):
                    done = partial(self._on_delivery, delivery)
                    self._producer.produce(
                        topic, message.value, message.key, timestamp=message.timestamp, on_delivery=done
                    )
            for topic, delivery in deliveries:
                with needing("Write", "topic", topic):
                    delivery.result()

    def close(self) -> None:
        self._closed.set()
        self._poller.join()
