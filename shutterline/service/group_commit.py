"""Calls that arrive together share their synced write to Kafka and their round trips to Redis."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class _Group(Generic[Item, Result]):
    items: list[Item] = field(default_factory=list)
    complete: threading.Event = field(default_factory=threading.Event)
    results: Future[Sequence[Result]] = field(default_factory=Future)


class GroupCommit(Generic[Item, Result]):
    """Calls a function of many items for each thread's one. If it raises, the whole group gets the error.

    A caller waits for company only while another group is being written, or while callers that were answered a moment
    ago have yet to come back, and never for longer than `patience` seconds. So one that is alone never waits.
    """

    def __init__(self, commit: Callable[[list[Item]], Sequence[Result]], patience: float = 0.03) -> None:
        self._commit, self._patience = commit, patience
        self._lock = threading.Lock()
        self._open: _Group[Item, Result] | None = None
        self._writing = self._expected = 0
        self._expected_until = 0.0

    def __call__(self, item: Item) -> Result:
        with self._lock:
            group = self._open = self._open or _Group()
            place = len(group.items)
            group.items.append(item)
            self._expected = max(self._still_expected() - 1, 0)
            if not (self._writing or self._expected):
                group.complete.set()
        if not place:
            self._lead(group)
        return group.results.result()[place]

    def _still_expected(self) -> int:
        return self._expected if time.monotonic() < self._expected_until else 0

    def _lead(self, group: _Group[Item, Result]) -> None:
        group.complete.wait(self._patience)
        with self._lock:
            self._open = None
            self._writing += 1
        try:
            try:
                results = self._commit(group.items)
            finally:
                with self._lock:
                    self._writing -= 1
                    self._expected = self._still_expected() + len(group.items)
                    self._expected_until = time.monotonic() + self._patience
        except BaseException as error:
            group.results.set_exception(error)
        else:
            group.results.set_result(results)
