"""Ends a process that has hung, since Compose and systemd restart only one that exits."""

import faulthandler
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def exiting_if_hung(live: Callable[[], bool], seconds: float = 120) -> Iterator[None]:
    """Print every thread's stack and exit with 1 once `live` has not been true for this long.

    The timer runs outside Python, so it also fires when native code keeps every thread from running.
    """
    done = threading.Event()

    def watch() -> None:
        while not done.wait(seconds / 24):
            if live():
                faulthandler.dump_traceback_later(seconds, exit=True)

    faulthandler.dump_traceback_later(seconds, exit=True)
    watcher = threading.Thread(target=watch, name="watchdog", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        faulthandler.cancel_dump_traceback_later()
