import json
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from processors.errors import InputError
from streams.pipeline import TOPICS
from streams.storage.blobs import blob_key, blob_owner
from streams.topics import PHOTOS_EDITED, PHOTOS_UPLOADED, Message

UPLOAD = {"id": "p1", "listing": "cafe", "blob": "theirs/p1.jpg"}
ALL_TOPICS = sorted(TOPICS, key=lambda topic: topic.name)

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5)


def parse(value, topic=PHOTOS_UPLOADED):
    return topic.parse(
        Message(topic.name, None, value if isinstance(value, bytes) else json.dumps(value).encode(), 1700)
    )


def test_an_outside_producer_needs_only_three_fields():
    event = parse(UPLOAD | {"a_field_of_their_own": 1})
    assert (event.type, event.revision, event.format) == ("photo.uploaded", 1_700_000, 1)


def test_the_type_chooses_among_a_topics_events():
    assert parse({"type": "photo.deleted", "id": "p1"}, PHOTOS_EDITED).type == "photo.deleted"


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        ([1], "not a JSON object"),
        ({"id": "p1"}, "listing: Field required"),
        (UPLOAD | {"format": 2}, "format 2.*Upgrade"),
        (UPLOAD | {"type": "photo.deleted"}, "carries only photo.uploaded"),
        (UPLOAD | {"revision": time.time_ns()}, "microseconds"),
        (UPLOAD | {"blob": "../outside.jpg"}, "blob:"),
        (UPLOAD | {"blob": "/outside.jpg"}, "blob:"),
        (UPLOAD | {"blob": "https://example.com/a.jpg"}, "not by a URL"),
        (UPLOAD | {"lat": 1}, "lat and lon go together"),
        (UPLOAD | {"id": "é" * 100}, "128 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_event_is_refused_with_its_reason(value, reason):
    with pytest.raises(InputError, match=reason):
        parse(value)


def test_a_reason_does_not_repeat_a_position():
    with pytest.raises(InputError) as refusal:
        parse(UPLOAD | {"lat": 123.456, "lon": 7.891})
    assert "123.456" not in str(refusal.value)


@given(st.sampled_from(ALL_TOPICS), st.binary())
def test_any_bytes_give_an_event_or_a_reason(topic, value):
    with suppress(InputError):
        assert isinstance(parse(value, topic), topic.types)


@given(st.dictionaries(st.sampled_from(sorted(PHOTOS_UPLOADED.types[0].model_fields)), values, max_size=2))
def test_any_fields_give_a_reason_or_an_event_that_survives_a_round_trip(changes):
    with suppress(InputError):
        event = parse(UPLOAD | changes)
        assert parse(event.model_dump_json().encode()) == event


@given(st.text(min_size=1, max_size=32), st.integers(1, 2**53))
def test_any_id_makes_a_plain_blob_key_that_leads_back_to_it(photo, revision):
    key = blob_key("originals", photo, revision)
    assert blob_owner(key) == (photo, revision)
    assert key.count("/") == 2
    assert "." not in key
