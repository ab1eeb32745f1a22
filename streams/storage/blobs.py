"""Where pixels live: a folder, or S3. A write is durable when it returns."""

import base64
import errno
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from processors.errors import Denied, InputError, Unavailable
from streams.config import OR_LOCAL
from streams.storage import direct_io

if TYPE_CHECKING:
    from obstore.store import S3Store

# An unmounted volume looks like a store that has lost every blob. This file tells them apart.
MARKER = "shutterline.json"
UNMARKED = f"The blob store has no {MARKER}. Is it mounted, and the one that the API writes to?"

_READ_ONCE = "originals/"
_NEW = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_PUTS_AT_ONCE = 64
_REFUSALS = ("400", "401", "403", "404", "405", "501")

Kind = Literal["originals", "renditions", "resized"]
"""The key of the last is a folder, with a file for each size that browsers have asked for."""
_OWNED = re.compile(r"(?:originals|renditions|resized)/[0-9]{2}/([a-z2-7]+)-([0-9]+)(?:\.[0-9a-f]+\.part|/[^/]+)?")


@lru_cache(maxsize=1024)  # A photo's way through a stage asks several times, and Base32 is slow.
def blob_key(kind: Kind, photo: str, revision: int) -> str:
    """Each revision of a photo has blobs of its own. Base32 keeps any ID a plain name on any file system."""
    name = base64.b32encode(photo.encode()).decode().rstrip("=").lower()
    return f"{kind}/{revision % 97:02}/{name}-{revision}"


def blob_owner(key: str) -> tuple[str, int] | None:
    """The photo and revision that a key was made for, or None if Shutterline did not make it."""
    if match := _OWNED.fullmatch(key):
        with suppress(ValueError):
            return base64.b32decode(match[1] + "=" * (-len(match[1]) % 8), casefold=True).decode(), int(match[2])
    return None


class MissingBlob(InputError):
    """Raised with the key."""

    def __str__(self) -> str:
        return f"The blob store has nothing under {self.args[0]}."


class UnreadableBlob(MissingBlob):
    """Raised with the key and the error, when a store that is otherwise well will not give this blob."""

    def __str__(self) -> str:
        return f"The blob store works, but does not give {self.args[0]}. {self.args[1]}"


class Blobs(Protocol):
    def put(self, key: str, data: bytes) -> None: ...

    def put_all(self, blobs: Mapping[str, bytes]) -> None:
        """If it raises, some may have been stored."""

    def get(self, key: str, limit: int | None = None) -> bytes:
        """At most `limit` bytes from the start."""

    def delete(self, key: str) -> None:
        """A key that is not there is no error."""

    def list(self, folder: str) -> Iterator[str]: ...


class FolderBlobs:
    def __init__(self, root: Path) -> None:
        self._root, self._marker = root, root / MARKER

    @contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG):
                raise MissingBlob(key) from None
            kind = Denied if isinstance(error, PermissionError) else Unavailable
            raise kind(f"The blob store is unavailable: {error.strerror}") from error

    def put(self, key: str, data: bytes) -> None:
        self.put_all({key: data})

    def put_all(self, blobs: Mapping[str, bytes]) -> None:
        """All are written before any is synced, since new files share the blocks that describe them."""
        suffix, paths = f".{secrets.token_hex(4)}.part", {key: os.path.join(self._root, key) for key in blobs}
        folders = set(map(os.path.dirname, paths.values()))
        with self._errors(", ".join(blobs)), ExitStack() as files:
            if blobs.keys() - {MARKER} and not self._marker.exists():
                raise Unavailable(UNMARKED)
            for folder in folders:
                _make(folder)
            try:
                written = []
                for key, data in blobs.items():
                    written.append(files.enter_context(_opened(paths[key] + suffix, _NEW)))
                    direct_io.write(written[-1], data, direct=key.startswith(_READ_ONCE))
                for descriptor in written:
                    os.fsync(descriptor)
                files.close()
                for path in paths.values():
                    os.replace(path + suffix, path)
            except OSError:
                for path in paths.values():
                    Path(path + suffix).unlink(missing_ok=True)
                raise
            for folder in folders:
                _sync(folder)

    def get(self, key: str, limit: int | None = None) -> bytes:
        with self._errors(key):
            try:
                with _opened(os.path.join(self._root, key), os.O_RDONLY) as descriptor:
                    return direct_io.read(descriptor, limit, direct=key.startswith(_READ_ONCE))
            except FileNotFoundError:
                raise MissingBlob(key) from None

    def delete(self, key: str) -> None:
        with self._errors(key):
            (self._root / key).unlink(missing_ok=True)
        if key.startswith("resized/"):
            with suppress(OSError):
                (self._root / key).parent.rmdir()

    def list(self, folder: str) -> Iterator[str]:
        with self._errors(folder):
            for parent, _, names in os.walk(self._root / folder, onerror=_unless_missing):
                yield from ((Path(parent) / name).relative_to(self._root).as_posix() for name in names)


def _unless_missing(error: OSError) -> None:
    """`os.walk` would take a folder that it cannot read for an empty one, whose files would then never be deleted."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


@contextmanager
def _opened(path: str, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _make(folder: str) -> None:
    if not os.path.isdir(folder):
        _make(parent := os.path.dirname(folder))
        Path(folder).mkdir(0o700, exist_ok=True)
        _sync(parent)


def _sync(folder: str) -> None:
    with _opened(folder, os.O_RDONLY) as descriptor:
        os.fsync(descriptor)


def open_bucket(url: str) -> "S3Store":
    """It logs in with the keys in the environment, or else with the role of the pod, the container or the machine."""
    from obstore.store import S3Store

    return S3Store.from_url(
        url,
        disable_bulk_delete=True,  # even one key would go by `POST ?delete`, which Google's endpoint lacks
        # With no such file, a container's role would be passed over for the machine's.
        container_authorization_token_file=os.environ.get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", os.devnull),
        client_options={"connect_timeout": timedelta(seconds=2), "allow_http": True},
        # Few retries: a worker tries again by itself, and the API must answer soon.
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
    )


def bucket_fault(error: Exception, what: str, right: str) -> Unavailable:
    """Tell a refusal from an outage, for a call that needs `right`. obstore gives the answer only as text."""
    text = str(error).partition("\n\nDebug source")[0]
    status, code = re.search(r"status code: (\d+)", text), re.search(r"<Code>(\w+)", text)
    if not status or status[1] not in _REFUSALS or (code and code[1] == "RequestTimeout"):
        return Unavailable(f"{what} is unavailable: {text.splitlines()[0]}")
    answer = f"{status[1]} {code[1]}" if code else status[1]
    if "NoSuchBucket" in answer:
        return Denied(f"{what} is unavailable: its bucket does not exist.")
    return Denied(f"{what} is unavailable: it answers {answer}. It needs a valid AWS key or role that has {right}.")


class S3Blobs:
    def __init__(self, url: str) -> None:
        self._store = open_bucket(url)

    @contextmanager
    def _errors(self, right: str, key: str | None = None) -> Iterator[None]:
        """`key` is given where it may be missing."""
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError) as error:
            if key is not None and isinstance(error, FileNotFoundError) and "<Code>NoSuchBucket" not in str(error):
                raise MissingBlob(key) from None
            raise bucket_fault(error, "The blob store", right) from error

    def put(self, key: str, data: bytes) -> None:
        with self._errors("s3:PutObject"):
            self._store.put(key, data)

    def put_all(self, blobs: Mapping[str, bytes]) -> None:
        with ThreadPoolExecutor(_PUTS_AT_ONCE) as threads:
            list(threads.map(self.put, blobs, blobs.values()))

    def get(self, key: str, limit: int | None = None) -> bytes:
        # S3 says that a key is missing only to those who may list the bucket.
        with self._errors("s3:GetObject and s3:ListBucket", key):
            found = self._store.get(key)
            if limit is not None and found.meta["size"] > limit:
                return bytes(self._store.get_range(key, start=0, end=limit))
            return bytes(found.bytes())

    def delete(self, key: str) -> None:
        with suppress(MissingBlob), self._errors("s3:DeleteObject", key):
            self._store.delete(key)

    def list(self, folder: str) -> Iterator[str]:
        with self._errors("s3:ListBucket"):
            for page in self._store.list(folder):
                yield from (entry["path"] for entry in page)


def open_blobs(location: str | None) -> Blobs:
    if not location:
        raise InputError(f"No blob store is set. Set SHUTTERLINE_BLOBS to a folder or s3://, {OR_LOCAL}")
    if location.startswith("s3://"):
        return S3Blobs(location)
    if "://" in location:
        raise InputError("SHUTTERLINE_BLOBS must be a folder or an s3:// URL.")
    return FolderBlobs(Path(location).expanduser().absolute())
