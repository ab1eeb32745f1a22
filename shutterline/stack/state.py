"""The data folder of a local stack: who may use it, and how other commands find the stack that runs in it.

Every claim is a file lock, which the system drops when its holder dies. So nothing here goes stale.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from platformdirs import user_data_path

from processors.errors import InputError

RUNNING = "running.json"
FAILURE = "failure.txt"
"""Why the last `up` did not start, for `doctor`."""


def data_folder(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get("SHUTTERLINE_DATA") or user_data_path("shutterline")).expanduser().resolve()


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)


def try_lock(file: IO[str], shared: bool = False) -> bool:
    import fcntl  # not on Windows, where the file commands still import this module

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Make the folder private, and keep every other stack out of it."""
    if os.name != "posix":
        raise InputError("The local stack needs Linux or macOS. On Windows, use WSL or the Compose file.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A folder with other things in it keeps its permissions. What the stack puts there is private by itself.
    if not any(folder.iterdir()):
        folder.chmod(0o700)
    with open(folder / "shutterline.lock", "a+", opener=_private) as lock:
        if not try_lock(lock):
            lock.seek(0)
            raise InputError(
                f"{folder} is in use by process {lock.read()}. Stop that one, or give another folder with --data."
            )
        lock.truncate(0)
        print(os.getpid(), end="", file=lock, flush=True)
        yield


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, readable by its owner alone."""
    draft = path.with_name(path.name + ".new")
    with open(draft, "w", encoding="utf-8", opener=_private) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def kept(path: Path, first_value: str) -> str:
    """The value in a file, which is written on first use."""
    if not path.exists():
        write_private(path, first_value)
    return path.read_text(encoding="utf-8").strip()


@contextmanager
def announce(folder: Path, settings: Mapping[str, str]) -> Iterator[None]:
    """Publish a stack's settings for as long as this process runs it."""
    import fcntl

    path = folder / RUNNING
    write_private(path, json.dumps(dict(settings), indent=2))
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
    finally:
        path.unlink(missing_ok=True)


def running_settings(data_dir: str | Path | None = None) -> dict[str, str]:
    """The `SHUTTERLINE_*` variables that reach the stack running in a data folder; empty if none runs there."""
    try:
        with (data_folder(data_dir) / RUNNING).open(encoding="utf-8") as file:
            return {} if try_lock(file, shared=True) else dict(json.load(file))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}
