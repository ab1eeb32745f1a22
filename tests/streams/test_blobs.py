"""A folder's originals go past the page cache, in whole blocks and a remainder."""

import errno
import fcntl
import os
import random

import pytest

from processors.errors import Unavailable
from streams.storage.blobs import MARKER, FolderBlobs, MissingBlob

SIZES = [0, 1, 4095, 4096, 4097, 1 << 20, (1 << 20) + 1, 4 << 20, (9 << 20) + 123]


@pytest.fixture
def blobs(tmp_path):
    store = FolderBlobs(tmp_path)
    store.put(MARKER, b"{}")
    return store


@pytest.mark.parametrize("key", ["originals/01/a-1", "renditions/01/a-1"])
@pytest.mark.parametrize("refused", [False, True], ids=["direct", "a file system without direct transfers"])
def test_a_blob_of_any_size_comes_back_whole_or_to_a_limit(blobs, tmp_path, monkeypatch, key, refused):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    if refused:
        monkeypatch.setattr(fcntl, "fcntl", refuse)
    for size in reversed(SIZES):
        data = random.Random(size).randbytes(size)
        blobs.put(key, data)
        assert (tmp_path / key).read_bytes() == blobs.get(key) == data
        assert all(blobs.get(key, limit) == data[:limit] for limit in SIZES)
    assert list(blobs.list(key.partition("/")[0])) == [key]


def test_a_folder_is_no_blob(blobs):
    blobs.put("originals/01/a-1", b"photo")
    for key in "originals/01", "originals/01/a-1/more", "originals/02/b-1":
        with pytest.raises(MissingBlob):
            blobs.get(key)


def test_blobs_that_are_stored_together_leave_no_part_behind_when_the_disk_fills(blobs, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    some = {f"renditions/{number % 3:02}/a-{number}": b"%d" % number for number in range(8)}
    blobs.put_all(some)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Unavailable, match="No space left"):
        blobs.put_all(dict.fromkeys(some, b"other"))
    assert {key: blobs.get(key) for key in blobs.list("renditions")} == some
