"""For commands that work through a long table: counting its bad rows, and going on from where a run stopped."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_state_path

from processors.errors import InputError
from shutterline.output import note
from streams.storage.keys import digest

if TYPE_CHECKING:
    from shutterline.client import Client

# Half the API's limit on a body. The largest row fits in the other half.
BATCH_BYTES = 1 << 19


class Faults:
    """Counts bad rows, and reports the first `shown` of them as they come."""

    def __init__(self, shown: float = 100) -> None:
        self.count, self._shown = 0, shown

    def add(self, fault: object) -> None:
        self.count += 1
        if self.count <= self._shown:
            note(f"Skipped {fault}")

    def close(self, good: int) -> None:
        """Report the total, and fail if no row was good."""
        if self.count and not good:
            raise InputError("No row could be read.")
        if self.count:
            note(f"Skipped {self.count:,} of {self.count + good:,} rows.")


class Bookmark:
    """How far a table has been sent. What else a run keeps in `database` is saved by the same `move`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        (self.line,) = database.execute("SELECT line FROM bookmark").fetchone()

    def move(self, line: int) -> None:
        self.line = max(self.line, line)
        self.database.execute("UPDATE bookmark SET line = ?", [self.line])
        self.database.commit()


@contextmanager
def bookmarked(client: "Client", table: Path, options: object, restart: bool = False) -> Iterator[Bookmark]:
    """The bookmark of one table in one service. It goes when the block ends well, or the table or options change."""
    if not table.is_file():
        raise InputError("This must be able to resume, so it needs a file and not a pipe.")
    service, status = (client.http.base_url, client.http.headers["Authorization"]), table.stat()
    version = digest(ascii((status.st_size, status.st_mtime_ns, options)))
    path = user_state_path("shutterline") / "bookmarks" / digest(ascii((service, table.resolve())))
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS bookmark (version, line);"
            )
            if restart or database.execute("SELECT version FROM bookmark").fetchone() != (version,):
                database.executescript("DROP TABLE IF EXISTS rows; DELETE FROM bookmark;")
                database.execute("INSERT INTO bookmark VALUES (?, 0)", [version])
            bookmark = Bookmark(database)
            if bookmark.line:
                note(f"Going on after line {bookmark.line:,}. --restart begins again.")
            yield bookmark
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another command is sending {table} to this service.") from None
        raise InputError(f"The bookmark {path} cannot be used: {error}. It is safe to delete.") from None
    path.unlink(missing_ok=True)
