"""The blob store and sources, against a real S3 server."""

import random

import pytest

from processors.errors import InputError, Unavailable
from shutterline.stack.child import LOOPBACK, free_port
from streams.config import Config
from streams.sources import Sources, UnreadableFile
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


def bucket_sources(**locations):
    return Sources(Config(sources=locations, blobs="s3://photos/site/shutterline"))


def test_a_source_gives_its_own_keys_and_no_others(s3):
    bucket, sources = open_blobs("s3://photos"), bucket_sources(site="s3://photos/site")
    name = "été 2026/a+b %41#1?[x].jpg"
    for key in f"site/{name}", "site-2/a.jpg", "site/shutterline/originals/a.jpg":
        bucket.put(key, b"pixels")
    bucket.put("site/empty.jpg", b"")
    source, key = sources.find(f"s3://photos/site/{name}")
    assert (source.read(key, 100), source.result(source.begin(key, 3))) == (b"pixels", (b"pix", 6))
    assert source.read("empty.jpg", 100) == b""
    for key, reason in ("none.jpg", "No such key"), ("shutterline/originals/a.jpg", "own blob store"):
        with pytest.raises(UnreadableFile, match=reason):
            source.read(key, 100)
    for url in "s3://photos/site-2/a.jpg", "s3://photos/site/../site-2/a.jpg", "s3://photos-2/site/a.jpg":
        with pytest.raises(InputError, match="source"):
            sources.find(url)


@pytest.mark.parametrize("fault", ["wrong password", "server down", "no bucket"])
def test_trouble_with_a_source_is_an_outage_and_never_a_missing_file(s3, monkeypatch, fault):
    open_blobs("s3://photos").put("site/a.jpg", b"pixels")
    if fault == "wrong password":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    elif fault == "server down":
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{LOOPBACK}:{free_port()}")
    source = bucket_sources(site="s3://none/site" if fault == "no bucket" else "s3://photos/site")["site"]
    for call in source.check, lambda: source.read("a.jpg", 100):
        with pytest.raises(Unavailable, match="source site is unavailable"):
            call()
