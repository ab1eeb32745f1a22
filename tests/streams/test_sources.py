"""What a folder that is a source gives, and what it refuses."""

import os
import threading
from contextlib import closing

import pytest
from pydantic import ValidationError

from processors.errors import InputError, Unavailable
from streams import sources as module
from streams.config import Config
from streams.sources import Sources, UnreadableFile


@pytest.fixture
def sources(tmp_path):
    """The source is reached through a link, and holds the blob store."""
    for name in "real/in/a.jpg", "real/blobs/originals/b.jpg", "outside/c.jpg":
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(b"pixels")
    links = {"site": "real", "real/near": "in", "real/far": "../outside", "real/ours": "blobs/originals"}
    for name, target in (links | {"real/loop": "loop", "store": "real/blobs"}).items():
        (tmp_path / name).symlink_to(target)
    os.mkfifo(tmp_path / "real/pipe")
    given = {"site": f"{tmp_path}/site/", "inner": f"{tmp_path}/real/blobs/originals", "lost": f"{tmp_path}/lost"}
    with closing(Sources(Config(sources=given, blobs=f"{tmp_path}/store"))) as sources:
        yield sources


def test_links_may_lead_to_a_source_and_within_it(sources, tmp_path):
    source, key = sources.find(f"{tmp_path}/site/near/a.jpg")
    assert (source.name, source.read(key, 100), source.reader(key, 3)()) == ("site", b"pixels", b"pix")


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("far/c.jpg", "leaves the source"),
        ("blobs/originals/b.jpg", "own blob store"),
        ("ours/b.jpg", "own blob store"),
        ("pipe", "not a plain file"),
        ("in", "directory"),
        ("loop", "symbolic links"),
        ("in/none.jpg", "No such file"),
        ("x" * 300, "too long"),
    ],
    ids=lambda text: text[:20],
)
def test_only_a_plain_file_of_the_sites_own_is_read(sources, key, reason):
    with pytest.raises(UnreadableFile, match=reason):
        sources["site"].read(key, 100)


def test_a_source_inside_the_blob_store_gives_nothing(sources):
    for call in sources["inner"].check, lambda: sources["inner"].read("b.jpg", 100):
        with pytest.raises(InputError, match="own blob store"):
            call()


def test_a_mount_that_is_gone_or_hangs_is_an_outage(sources, monkeypatch):
    with pytest.raises(Unavailable, match="lost is unavailable"):
        sources["lost"].read("a.jpg", 100)
    mounted = threading.Event()
    monkeypatch.setattr(module, "PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(module, "_read_inside", lambda *_: mounted.wait())
    with pytest.raises(Unavailable, match="did not answer"):
        sources["site"].read("in/a.jpg", 100)
    mounted.set()


@pytest.mark.parametrize("location", ["photos", "/", "", "https://example.com/photos", "s3://", "s3://a//b"])
def test_a_source_is_an_absolute_folder_or_a_bucket(location):
    with pytest.raises(ValidationError, match="a source is"):
        Config(sources={"site": location})
