"""Writing and reading a file past the page cache. For a photo that is read once, that takes a third of the CPU."""

import fcntl
import mmap
import os
import threading
from contextlib import suppress

_BLOCK = mmap.PAGESIZE
"""Direct transfers must be aligned, in memory and in the file."""
_READ_BYTES, _WRITE_BYTES = 4 << 20, 1 << 20
"""At once. Only the memory that is used counts, and the API has many threads that write."""


class _Scratch(threading.local):
    """Each thread's aligned memory."""

    def __init__(self) -> None:
        self.view = memoryview(mmap.mmap(-1, _READ_BYTES, flags=mmap.MAP_PRIVATE))


_scratch = _Scratch()


def _bypass_cache(descriptor: int, wanted: bool) -> None:
    with suppress(OSError):  # Where the file system refuses, the same calls go through the cache.
        fcntl.fcntl(descriptor, fcntl.F_SETFL, getattr(os, "O_DIRECT", 0) if wanted else 0)


def write(descriptor: int, data: bytes, direct: bool) -> None:
    """To a new file. It is not synced."""
    rest = memoryview(data)
    if direct:
        _bypass_cache(descriptor, True)
        while size := min(len(rest) // _BLOCK * _BLOCK, _WRITE_BYTES):
            _scratch.view[:size] = rest[:size]
            rest = rest[os.write(descriptor, _scratch.view[:size]) :]
        _bypass_cache(descriptor, False)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def read(descriptor: int, limit: int | None, direct: bool) -> bytes:
    """At most `limit` bytes from the start."""
    size = os.fstat(descriptor).st_size
    left, parts = size if limit is None else min(size, limit), []
    if direct:
        _bypass_cache(descriptor, True)
    while left and (count := min(left, os.readv(descriptor, [_scratch.view[: left + -left % _BLOCK]]))):
        parts.append(bytes(_scratch.view[:count]))
        left -= count
    return b"".join(parts)
