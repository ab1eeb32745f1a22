"""Noticing that a primary has restarted or been replaced, and keeping a process from Redis until that is mended.

Each process does this for itself, so it needs no lease and no worker. Replays can be repeated, and can overlap.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import structlog

from processors.errors import InputError, Unavailable
from streams import metrics
from streams.events import MICROSECONDS
from streams.storage.marks import Mark
from streams.storage.redis import OUTAGES, Primary, identities

if TYPE_CHECKING:
    from streams.services import Services

log = structlog.get_logger(__name__)

MARK_SECONDS = 5.0
SERVERS_PATIENCE = 2.0
"""That of the API and of a worker, which have others waiting for them."""
MENDING = "Redis has restarted or failed over. Nothing is served until the latest events have been replayed."


def unchanging(first: Sequence[Primary] = ()) -> Callable[[list[Primary]], None]:
    """For work that mends or replaces the state: it takes the primaries as they are, and stops if they change."""
    known = set(identities(first))

    def vouch(primaries: list[Primary]) -> None:
        known.update(() if known else identities(primaries))
        if identities(primaries) != known:
            raise Unavailable("A Redis primary has just restarted or failed over.")

    return vouch


class Failover:
    def __init__(self, services: "Services") -> None:
        self._services, self._lock = services, threading.Lock()
        self._trusted = self._trying = frozenset[str]()
        self._attempt: Future[None] = Future()
        self._began = 0.0
        self._recent: deque[Mark] = deque(maxlen=2)
        self.patience = 120.0
        """For how many seconds from the start of a replay its callers wait, before they are told of an outage."""

    def vouch(self, primaries: list[Primary]) -> None:
        """Return once these primaries hold every write that was confirmed."""
        with self._lock:
            failed = self._attempt.done() and self._attempt.exception() and time.monotonic() - self._began > 1
            if failed or identities(primaries) != self._trying:
                self._trying, self._attempt, self._began = identities(primaries), Future(), time.monotonic()
                threading.Thread(target=self._try, args=(primaries, self._attempt), name="mend", daemon=True).start()
            attempt, seconds = self._attempt, self._began + self.patience - time.monotonic()
        if wait([attempt], max(0, seconds)).not_done:
            raise Unavailable(MENDING)
        attempt.result()

    def _try(self, primaries: list[Primary], attempt: Future[None]) -> None:
        with closing(type(self._services)(self._services.config, vouch=unchanging(primaries))) as mender:
            try:
                if mender.redis.exists(mender.keys.ranking()) and not mender.redis.exists(*mender.keys.unfinished()):
                    self._mend(mender, primaries)
                self._trusted = identities(primaries)
                attempt.set_result(None)
            except (*OUTAGES, InputError) as error:
                attempt.set_exception(error)
            except Exception as error:  # no event that a stage has in hand is to blame
                log.exception("the replay failed")
                attempt.set_exception(Unavailable(f"{MENDING} The replay failed: {type(error).__name__}."))

    def _mend(self, mender: "Services", primaries: list[Primary]) -> None:
        if starts := self.starts(mender, primaries):
            from streams.storage.replay import replay  # it imports the pipeline

            began, after = time.monotonic(), mender.marks.take()
            events = replay(mender, starts)
            self._recent.extend([mender.marks.save(after, primaries)] * 2)
            metrics.REPLAYS.inc()
            log.warning("replayed for a new Redis primary", events=events, seconds=round(time.monotonic() - began, 2))
        else:
            marks = [mender.marks.load(primary) for primary in primaries]
            self._recent.extend(sorted(filter(None, marks), key=lambda mark: mark.at)[:1])
            if not all(marks):  # a new shard
                mender.marks.save(self._recent[-1], primaries)

    def starts(self, services: "Services", primaries: list[Primary]) -> list[Mark]:
        """The marks from which to replay. There are none unless some primary has taken another's place."""
        live, marks = identities(primaries), [services.marks.load(primary) for primary in primaries]
        # What it wrote through an old connection, to a primary that had been replaced, is before no stored mark.
        saw_it = bool(self._trusted - live and live - self._trusted)
        if not (saw_it or any(mark.primaries - live for mark in marks if mark) or not any(marks)):
            return []
        starts = list(self._recent)[:saw_it]
        for primary, mark in zip(primaries, marks, strict=True):
            if not mark or primary.identity not in mark.primaries or (saw_it and primary.identity not in self._trusted):
                starts.append(mark or services.marks.load(primary, search=True) or Mark())
        return starts

    def move_marks(self, *, now: bool = False) -> None:
        """Unless another process has just done so, or nothing has happened."""
        services = self._services
        primaries = services.redis.vouched_for()
        marks = [services.marks.load(primary) for primary in primaries]
        if not (found := list(filter(None, marks))):  # the state is gone, or is being restored
            return
        self._recent.append(oldest := min(found, key=lambda mark: mark.at))
        whole = all(mark and mark.primaries == identities(primaries) for mark in marks)
        if whole and not now and services.revision() - oldest.at < MARK_SECONDS * MICROSECONDS / 2:
            return
        services.publisher.check_if_suspect()
        new = services.marks.take(oldest)
        if not whole or new != oldest.model_copy(update={"at": 0, "primaries": frozenset()}):
            services.marks.save(new, primaries)

    def keep_marking(self, stopping: threading.Event) -> None:
        """A mark that falls behind only makes a replay longer."""

        def run() -> None:
            while not stopping.wait(MARK_SECONDS):
                self.try_marking()

        threading.Thread(target=run, name="marks", daemon=True).start()

    def try_marking(self, *, now: bool = False) -> None:
        try:
            with suppress(*OUTAGES, InputError):
                self.move_marks(now=now)
        except Exception:
            log.exception("could not mark how far Redis's writes go")
