"""The site's own folders and buckets, whose photos are read in place. Nothing here can write, or read outside them."""

import os
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

from pydantic import TypeAdapter, ValidationError

from processors.errors import InputError, Unavailable
from streams.config import Config
from streams.events import BlobKey
from streams.storage.blobs import MissingBlob, bucket_fault, open_bucket

PATIENCE_SECONDS = 30
READS_AT_ONCE = 16
_OURS = "it is in Shutterline's own blob store"
_check_key = TypeAdapter[str](BlobKey).validate_python

Result = TypeVar("Result")


class UnreadableFile(MissingBlob):
    """Raised with the cause, when a source that is otherwise well will not give one file."""

    def __str__(self) -> str:
        return f"the file cannot be read from its source: {self.args[0]}"


class Content(NamedTuple):
    start: bytes
    size: int
    """Of the whole file."""


def locate(sources: Mapping[str, str], file: str) -> tuple[str, str] | None:
    """The innermost source that an absolute path or a URL starts with, and the rest of it. It opens nothing."""
    found = [(name, file[len(root) + 1 :]) for name, root in sources.items() if file.startswith(f"{root}/")]
    return min(found, key=lambda place: len(place[1]), default=None)


class Source(ABC):
    """Calls run on the source's own threads, so one that hangs, as on a lost mount, is only an outage."""

    def __init__(self, name: str) -> None:
        self.name, self._well_until = name, 0.0
        self._threads = ThreadPoolExecutor(READS_AT_ONCE, f"source-{name}")

    @abstractmethod
    def _get(self, key: str, limit: int) -> Content: ...

    @abstractmethod
    def _has_files(self) -> bool: ...

    def check(self) -> None:
        """Raise `Unavailable` unless it can be listed. An empty one is taken for a volume that is not mounted."""
        self.result(self._threads.submit(self._check))

    def check_lately(self) -> None:
        """`check`, unless one has passed a moment ago."""
        if time.monotonic() > self._well_until:
            self.check()
            self._well_until = time.monotonic() + 0.25

    def read(self, key: str, limit: int) -> bytes:
        """At most `limit` bytes from the start. Raises `UnreadableFile` only while the source is well."""
        return self.result(self.begin(key, limit)).start

    def begin(self, key: str, limit: int) -> Future[Content]:
        """Start such a read, for `result` to wait for."""
        return self._threads.submit(self._read, key, limit)

    def result(self, call: Future[Result]) -> Result:
        try:
            return call.result(PATIENCE_SECONDS)
        except TimeoutError:
            call.cancel()
            raise self._outage(f"it did not answer in {PATIENCE_SECONDS} s") from None

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _read(self, key: str, limit: int) -> Content:
        # Twice, since the source may have been away for the read and back for the check.
        for _ in range(2):
            try:
                return self._get(key, limit)
            except UnreadableFile as error:
                fault = error
            self._check()
        raise fault

    def _check(self) -> None:
        if not self._has_files():
            raise self._outage("it is empty. Is it mounted, and its name right?")

    def _outage(self, cause: object) -> Unavailable:
        return Unavailable(f"The source {self.name} is unavailable: {str(cause).splitlines()[0]}")


def _read_inside(root: str, blobs: str | None, key: str, limit: int) -> Content:
    """`blobs` is known by its inode, since a mount or a file system that ignores case can give it another name."""
    try:
        path = Path(os.path.realpath(os.path.join(root, key), strict=True))
        if not path.is_relative_to(os.path.realpath(root)):
            raise UnreadableFile("it is a link that leaves the source")
        if _holds(blobs, path):
            raise UnreadableFile(_OURS)
        # Without O_NONBLOCK, opening a pipe would wait for ever.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise UnreadableFile("it is not a plain file")
            return Content(file.read(min(status.st_size, limit)), status.st_size)
    except OSError as error:
        raise UnreadableFile(error.strerror) from None


def _holds(folder: str | None, path: Path) -> bool:
    with suppress(FileNotFoundError):
        if folder:
            outer = os.stat(folder)
            return any(os.path.samestat(outer, os.stat(parent)) for parent in path.parents)
    return False


def _start_of(get: Callable[[str, int], Content], key: str, limit: int) -> bytes:
    return get(key, limit).start


class FolderSource(Source):
    def __init__(self, name: str, root: str, blobs: str | None) -> None:
        super().__init__(name)
        self._root, self._blobs = root, blobs and os.path.expanduser(blobs)

    def reader(self, key: str, limit: int) -> Callable[[], bytes]:
        """For another process to call. Its `UnreadableFile` may be an outage: `read` can tell."""
        return partial(_start_of, partial(_read_inside, self._root, self._blobs), key, limit)

    def _get(self, key: str, limit: int) -> Content:
        return _read_inside(self._root, self._blobs, key, limit)

    def _has_files(self) -> bool:
        try:
            if _holds(self._blobs, Path(os.path.realpath(self._root), "file")):
                raise UnreadableFile(_OURS)
            with os.scandir(self._root) as entries:
                return any(entries)
        except OSError as error:
            raise self._outage(error.strerror) from error


class BucketSource(Source):
    def __init__(self, name: str, url: str, blobs: str | None) -> None:
        super().__init__(name)
        bucket, _, self._prefix = f"{url}/".removeprefix("s3://").partition("/")
        self._store = open_bucket(f"s3://{bucket}")
        self._url, self._blobs = url, f"{unquote(blobs or '').rstrip('/')}/"

    def _refuse_ours(self, key: str) -> None:
        if f"{self._url}/{key}".startswith(self._blobs):
            raise UnreadableFile(_OURS)

    def _get(self, key: str, limit: int) -> Content:
        from obstore.exceptions import BaseError, GenericError, PermissionDeniedError

        self._refuse_ours(key)
        try:
            try:
                found = self._store.get(self._prefix + key, options={"range": (0, limit)})
            except GenericError:  # An empty object has no range.
                if self._store.head(self._prefix + key)["size"]:
                    raise
                return Content(b"", 0)
            size = found.meta["size"]
            return Content(bytes(found.bytes()), size)
        except FileNotFoundError:
            raise UnreadableFile("No such key") from None
        except PermissionDeniedError:
            raise UnreadableFile("Access denied") from None
        except ValueError:
            raise UnreadableFile("S3 takes no such key") from None
        except (BaseError, OSError) as error:
            raise bucket_fault(error, f"The source {self.name}", "s3:GetObject") from error

    def _has_files(self) -> bool:
        from obstore.exceptions import BaseError

        self._refuse_ours("")
        try:
            return any(self._store.list(self._prefix or None, chunk_size=1))
        except (BaseError, OSError) as error:
            raise bucket_fault(error, f"The source {self.name}", "s3:ListBucket") from error


class Sources:
    """Those that the settings list, by name."""

    def __init__(self, config: Config) -> None:
        self._locations = config.sources
        self._open = {
            name: (BucketSource if location.startswith("s3://") else FolderSource)(name, location, config.blobs)
            for name, location in config.sources.items()
        }

    def __getitem__(self, name: str) -> Source:
        if name not in self._open:
            raise UnreadableFile(f"the settings list no source named {name!r}")
        return self._open[name]

    def find(self, file: str) -> tuple[Source, str]:
        """The source of an absolute path or a URL, and the key in it."""
        if not (place := locate(self._locations, file)):
            raise InputError("file: it is in none of the service's sources, and nothing else is fetched")
        try:
            return self._open[place[0]], _check_key(place[1])
        except ValidationError:
            raise InputError(
                "file: a key in a source has up to 1,024 characters, no backslash, and no part that is empty, . or .."
            ) from None

    def close(self) -> None:
        for source in self._open.values():
            source.close()
