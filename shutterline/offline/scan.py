"""Sending a file of existing listings to the service, in batches, from where an earlier try stopped."""

import json
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from platformdirs import user_state_path
from pydantic import TypeAdapter, ValidationError

from processors.errors import InputError, explain
from processors.listings.listing import MAX_BATCH
from processors.listings.rows import ListingRow
from processors.record import Id
from shutterline.client import Client
from streams.storage.keys import digest

# Half the API's limit on a body. The largest listing fits in the other half.
BATCH_BYTES = 1 << 19


class Scan:
    """A scan of one version of one file into one service. Sending a batch twice is harmless."""

    def __init__(self, client: Client, path: Path) -> None:
        if not path.is_file():
            raise InputError("A scan must be able to resume, so it needs a file and not a pipe.")
        with open(path, "rb") as file:
            self.lines = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
        self._client, status = client, path.stat()
        self._as_of = datetime.fromtimestamp(status.st_mtime, UTC).isoformat()
        service = client.http.base_url, client.http.headers["Authorization"]
        name = digest(ascii((service, path.resolve(), status.st_size, status.st_mtime_ns)))
        self._bookmark = user_state_path("shutterline") / "scans" / name

    @property
    def done_to(self) -> int:
        """The last line that the service has accepted."""
        return int(self._bookmark.read_text() or 0) if self._bookmark.exists() else 0

    def forget(self) -> None:
        self._bookmark.unlink(missing_ok=True)

    def send(self, rows: Iterable[ListingRow], on_fault: Callable[[object], None]) -> Iterator[tuple[int, int]]:
        """Yields each batch's size and last line, once it is accepted."""
        done_to = self.done_to
        self._bookmark.parent.mkdir(parents=True, exist_ok=True)
        for listings, line in _batches((row for row in rows if row.row.line > done_to), on_fault):
            self._client.call("POST", "/v1/listings", json={"listings": listings, "as_of": self._as_of})
            self._bookmark.write_text(str(line))
            yield len(listings), line
        self.forget()


def _batches(rows: Iterable[ListingRow], on_fault: Callable[[object], None]) -> Iterator[tuple[dict[str, Any], int]]:
    check_id = TypeAdapter[str](Id).validate_python
    batch: dict[str, Any] = {}
    size = line = 0
    for row in rows:
        line = row.row.line
        try:
            if row.listing is None:
                raise InputError(row.fault)
            listing = check_id(row.row.text("id") or "")
        except ValidationError as error:
            on_fault(f"line {line}: id: {explain(error)}")
        except InputError as error:
            on_fault(error)
        else:
            text = row.listing.model_dump_json(exclude_none=True)
            batch[listing] = json.loads(text)
            size += len(text.encode()) + len(listing.encode())
        if len(batch) == MAX_BATCH or size >= BATCH_BYTES:
            yield batch, line
            batch, size = {}, 0
    if batch:
        yield batch, line
