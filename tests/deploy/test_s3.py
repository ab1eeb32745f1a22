"""The blob store, against a real S3 server."""

import random

import pytest

from processors.errors import Unavailable
from shutterline.stack.child import LOOPBACK, free_port
from streams.storage.blobs import MissingBlob, blob_key, blob_owner, open_blobs

KEY = blob_key("originals", "café 1?#%2F", 7)


@pytest.fixture
def blobs(s3, request):
    return open_blobs(f"s3://photos/{request.function.__name__}")


@pytest.mark.parametrize("size", [0, 1000, 12 * 2**20], ids=["empty", "small", "in parts"])
def test_a_blob_comes_back_whole_or_up_to_a_limit(blobs, size):
    data = random.Random(size).randbytes(size)
    blobs.put(KEY, data)
    assert blobs.get(KEY) == data
    assert blobs.get(KEY, limit=100) == data[:100]


def test_an_outside_producers_key_stays_text(blobs):
    key = "incoming/été 2026/a+b %41#1?.jpg"
    blobs.put(key, b"pixels")
    assert blobs.get(key) == b"pixels"
    [listed] = blobs.list("incoming")
    assert blobs.get(listed) == b"pixels"


def test_deleting_twice_is_no_error_and_the_blob_is_then_missing(blobs):
    blobs.put(KEY, b"pixels")
    blobs.delete(KEY)
    blobs.delete(KEY)
    with pytest.raises(MissingBlob):
        blobs.get(KEY)


def test_a_listing_holds_one_folder_of_one_prefix(blobs):
    blobs.put(KEY, b"ours")
    blobs.put(blob_key("renditions", "other", 1), b"another folder")
    open_blobs("s3://photos/neighbour").put(blob_key("originals", "theirs", 1), b"another prefix")
    assert [blob_owner(key) for key in blobs.list("originals")] == [("café 1?#%2F", 7)]


@pytest.mark.parametrize("fault", ["wrong password", "server down"])
def test_trouble_is_an_outage_and_never_a_missing_blob(s3, monkeypatch, fault):
    if fault == "wrong password":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    else:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{LOOPBACK}:{free_port()}")
    blobs = open_blobs("s3://photos")
    for call in (lambda: blobs.get(KEY), lambda: blobs.put(KEY, b"pixels"), lambda: blobs.delete(KEY)):
        with pytest.raises(Unavailable) as failure:
            call()
        assert "hunter2" not in str(failure.value)
