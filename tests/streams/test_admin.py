"""Admin calls against a real Kafka, whose first answers are replaced by those of a broker that is not ready."""

import pytest
from confluent_kafka import KafkaError, KafkaException

from processors.errors import Unavailable
from streams.events import PhotoDeleted
from streams.topics import PHOTOS_EDITED


class NotReady:
    def __init__(self, client, *codes):
        self.client, self.codes = client, list(codes)

    def __getattr__(self, name):
        if self.codes:
            raise KafkaException(KafkaError(self.codes.pop()))
        return getattr(self.client, name)


def test_every_admin_call_waits_out_a_broker_that_is_still_loading(services):
    admin, place = services.admin, (PHOTOS_EDITED.name, 0)
    admin.patience, client = 120, admin._client
    for call, expected in [
        (lambda: admin.topic_id(PHOTOS_EDITED), None),
        (lambda: admin.ensure_topics([PHOTOS_EDITED]), None),
        (lambda: admin.bounds([PHOTOS_EDITED.name]), ({place: 0}, {place: 0})),
        (lambda: admin.has_members("covers"), False),
    ]:
        admin._client = NotReady(client, KafkaError.NOT_COORDINATOR, KafkaError.COORDINATOR_LOAD_IN_PROGRESS)
        assert (call(), admin._client.codes) == (expected, [])

    for call, expected in [(admin.move, None), (admin.positions, {place: 7})]:
        observer = admin._observer("covers")
        admin._observers["covers"] = NotReady(observer, KafkaError.NOT_COORDINATOR)
        assert call("covers", {place: 7 if call == admin.move else 0}) == expected
        admin._observers["covers"] = observer

    admin._client = NotReady(client, KafkaError.GROUP_AUTHORIZATION_FAILED)
    with pytest.raises(Unavailable, match="authorization"):
        admin.has_members("covers")


def test_a_topic_is_read_to_its_end(services):
    services.admin.ensure_topics([PHOTOS_EDITED])
    assert list(services.admin.read(PHOTOS_EDITED)) == []
    services.publisher.send(PHOTOS_EDITED, events := [PhotoDeleted(id=name, revision=1) for name in "ab"])
    assert list(map(PHOTOS_EDITED.parse, services.admin.read(PHOTOS_EDITED))) == events
