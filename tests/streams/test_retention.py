"""Events that wait on Kafka for longer than its retention."""

import json
import time

import pytest
from confluent_kafka import TopicPartition
from structlog.testing import capture_logs

from streams.pipeline import TOPICS
from streams.runtime import retention
from streams.runtime.kafka import DAY_MS, group_name, prefixed
from streams.topics import LISTINGS_REVIEWED, Message
from tests.support import environment, eventually, json_lines, shutterline

TOPIC = LISTINGS_REVIEWED.name


def send(services, count, days_ago=0):
    stamp = int(time.time() * 1000) - days_ago * DAY_MS
    services.publisher.send_raw([Message(TOPIC, None, json.dumps({"id": "a"}).encode(), stamp)] * count)


def expire(services, before):
    place = TopicPartition(prefixed(services.config, TOPIC), 0, before)
    services.admin._client.delete_records([place])[place].result()


@pytest.fixture
def services(services):
    services.prepare(TOPICS)
    return services


def test_a_topic_keeps_its_events_until_they_are_read_and_then_has_its_own_retention_again(services):
    def retention_after_a_look():
        retention.hold_unread(services)
        return services.admin.retention([TOPIC])[TOPIC] / DAY_MS

    services.admin.set_retention(TOPIC, 10 * DAY_MS)  # an operator's own
    eventually(lambda: services.admin.retention([TOPIC])[TOPIC] == 10 * DAY_MS)
    send(services, 2, days_ago=6)
    send(services, 1, days_ago=4)
    eventually(lambda: retention_after_a_look() == 36_510)
    services.admin.move("listings", {(TOPIC, 0): 1})
    assert retention_after_a_look() == 36_510
    services.admin.move("listings", {(TOPIC, 0): 2})
    eventually(lambda: retention_after_a_look() == 10)


def test_events_that_expired_unread_fail_doctor_and_raise_a_gauge_until_they_are_acknowledged(api):
    services = api.services
    send(services, 5)
    services.admin.move("listings", {(TOPIC, 0): 1})
    expire(services, 4)
    with capture_logs() as logs:
        for _ in range(2):
            retention.look(services)
    assert [(line["event"], line["events"]) for line in logs] == [("events expired unread", 3)]
    services.admin.move("listings", {(TOPIC, 0): 5})
    assert 'shutterline_events_expired{stage="listings"} 3.0' in api.get("/metrics").text

    done = shutterline("doctor", "--json", env=environment(services.config), check=False)
    (failed,) = [finding for finding in json_lines(done) if finding["result"] == "failed"]
    assert (done.returncode, f"3 of {TOPIC}" in failed["detail"]) == (1, True)
    shutterline("doctor", "--acknowledge", env=environment(services.config))
    assert retention.expired(services) == {}


def test_events_that_were_read_are_not_reported_when_kafka_has_forgotten_the_commits(services):
    send(services, 3)
    services.admin.move("listings", {(TOPIC, 0): 3})
    retention.look(services)
    group = group_name(services.config, "listings")
    services.admin._client.delete_consumer_groups([group])[group].result()
    expire(services, 3)
    retention.look(services)
    assert retention.expired(services) == {}
