"""A stage's consumer against a real Kafka, fed as other systems' producers feed it."""

import json
import threading
from contextlib import ExitStack

import pytest
from aiokafka.consumer.fetcher import PartitionRecords
from confluent_kafka import Producer, TopicPartition
from structlog.testing import capture_logs

from streams.runtime import retention
from streams.runtime.consumer import Consumer
from streams.runtime.kafka import Admin, client_settings, prefixed
from streams.runtime.runner import Runner
from streams.runtime.stage import Handler, Stage
from streams.topics import DEAD_LETTERS, PHOTOS_CHANGED, PHOTOS_EDITED
from tests.support import eventually, unique

LIVE, BULK = PHOTOS_CHANGED, PHOTOS_EDITED


class Rig(Handler):
    """A stage that notes the IDs that it is given."""

    def __init__(self, services, cleanup, logs):
        self.services, self.cleanup, self.logs, self.handled = services, cleanup, logs, []
        self.before = lambda events: None
        self.stage = Stage("test", (LIVE, BULK), lambda _: self, batch_size=50, within=0.015)
        services.admin.ensure_topics([LIVE, DEAD_LETTERS])
        Admin(services.config.model_copy(update={"partitions": 12})).ensure_topics([BULK])

    def handle(self, events):
        self.before(events)
        self.handled += [event.id for event in events]

    def start(self):
        stopping = threading.Event()
        self.consumer = Consumer(Runner(self.services, self.stage, stopping))
        thread = threading.Thread(target=self.consumer.run, daemon=True)
        thread.start()
        self.cleanup.callback(thread.join)
        self.cleanup.callback(stopping.set)

    def producer(self, **settings):
        return Producer(client_settings(self.services.config) | {n.replace("_", "."): v for n, v in settings.items()})

    def send(self, *ids, topic=LIVE, producer=None, **record):
        producer = producer or self.producer()
        for name in ids:
            value = json.dumps({"id": name}) + " " * 200  # a producer compresses only what shrinks
            producer.produce(prefixed(self.services.config, topic.name), value, **record)
        assert producer.flush(60) == 0

    def lag(self):
        return self.services.admin.lag({"test": [LIVE.name, BULK.name]})["test"]


@pytest.fixture
def rig(services):
    with capture_logs() as logs, ExitStack() as cleanup:
        yield Rig(services, cleanup, logs)


def test_records_are_read_however_they_are_compressed(rig):
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        rig.send(codec, producer=rig.producer(compression_type=codec))
    rig.start()
    eventually(lambda: rig.handled == codecs, 30)


def test_aborted_records_are_never_handled_and_a_transactions_marker_leaves_no_lag(rig):
    producer = rig.producer(transactional_id=unique("site"))
    producer.init_transactions(60)

    def transact(end, *ids):
        producer.begin_transaction()
        rig.send(*ids, producer=producer)
        end(60)

    transact(producer.commit_transaction, "first")
    transact(producer.abort_transaction, "aborted", "aborted too")
    transact(producer.commit_transaction, "second")
    rig.start()
    eventually(lambda: "second" in rig.handled and not rig.lag(), 30)
    transact(producer.abort_transaction, "aborted last")
    eventually(lambda: not rig.lag(), 30)
    assert rig.handled == ["first", "second"]


def test_the_commit_never_passes_a_record_that_is_fetched_and_not_handled(rig):
    release = threading.Event()
    rig.before = lambda events: events[0].id == "slow" and release.wait(60)
    rig.start()
    rig.cleanup.callback(release.set)
    rig.send("quick", topic=BULK)
    eventually(lambda: rig.handled)
    rig.send("slow", "behind")
    eventually(lambda: rig.lag() == 2)
    assert not release.wait(2.5)  # two rounds of commits
    assert rig.lag() == 2
    release.set()
    eventually(lambda: not rig.lag())


def test_a_backlog_on_one_topic_does_not_hold_up_another(rig):
    def send_one_during_the_first_batch(_):
        if not rig.handled:
            rig.send("live")
        elif "live" not in rig.handled:
            threading.Event().wait(0.1)

    for partition in range(12):
        rig.send(*map(str, range(250)), topic=BULK, partition=partition)
    rig.before = send_one_during_the_first_batch
    rig.start()
    eventually(lambda: len(rig.handled) == 3001)
    assert rig.handled.index("live") < 1500


def test_a_record_that_crashes_the_consumer_again_and_again_fails_the_health_check(rig, monkeypatch):
    monkeypatch.setattr(PartitionRecords, "_consumer_record", lambda *_: 1 / 0)
    rig.send("unreadable")
    rig.start()
    eventually(lambda: not rig.consumer.live, 60)
    monkeypatch.undo()
    monkeypatch.setattr("streams.runtime.consumer._RECOVERED_SECONDS", 1)
    eventually(lambda: rig.handled == ["unreadable"] and rig.consumer.live)


def test_records_that_expired_unread_are_counted_before_they_are_skipped(rig):
    rig.send("lost", "lost too", "kept")
    place = TopicPartition(prefixed(rig.services.config, LIVE.name), 0, 2)
    rig.services.admin._client.delete_records([place])[place].result()
    rig.start()
    eventually(lambda: rig.handled == ["kept"] and not rig.lag())
    assert retention.expired(rig.services) == {("test", LIVE.name): 2}


def test_a_stage_whose_every_event_fails_halts_without_burying_them_and_resumes_when_mended(rig):
    rig.before = lambda events: 1 / 0
    rig.send(*"abcdefgh")
    rig.start()
    eventually(lambda: not rig.consumer.live)
    assert (rig.services.dead_letters.count(), rig.lag()) == (0, 8)
    assert [line["log_level"] for line in rig.logs if line["event"] == "stage halted"][:1] == ["error"]
    rig.before = lambda events: None
    eventually(lambda: not rig.lag() and rig.consumer.live)
    assert (set(rig.handled), rig.services.dead_letters.count()) == (set("abcdefgh"), 0)


def test_a_burst_of_events_that_fail_holds_up_neither_another_topic_nor_a_good_event_behind_it(rig):
    rig.before = lambda events: any(event.id.startswith("bad") for event in events) and 1 / 0
    rig.send(*(f"bad-{n}" for n in range(120)))
    rig.start()
    eventually(lambda: not rig.consumer.live)
    rig.send("other topic", topic=BULK)
    eventually(lambda: rig.handled)
    assert rig.services.dead_letters.count() == 0
    rig.send("good")
    eventually(lambda: not rig.lag() and rig.consumer.live)
    assert (set(rig.handled), rig.services.dead_letters.count()) == ({"other topic", "good"}, 120)
