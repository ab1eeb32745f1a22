"""When to call again, and when to blame an event and not the site. Times are `time.monotonic`.

The same status can mean one bad event or a wrong secret. So a failure counts against an event only while the site
is accepting others.
"""

import math
import random
from collections import Counter
from dataclasses import dataclass

from streams.webhooks.site import Answer

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 30.0
PATIENCE = {"refused": 5, "error": 12}
"""After this many failures an event lets its listing's later ones by. After as many that count, it is given up."""
SITE_FAILURES = 8
"""After this many failures in a row the site is taken to be down."""


def pause(failures: int) -> float:
    return min(FIRST_PAUSE * 2.0 ** min(failures - 1, 30), LONGEST_PAUSE) * random.uniform(0.8, 1)


@dataclass
class _Failing:
    since: float
    failures: int = 0
    counted: int = 0
    patience: float = math.inf


class Retries:
    """What one sender has seen. Forgetting it only makes the next sender more patient."""

    def __init__(self) -> None:
        self._events: dict[str, _Failing] = {}
        self._turns: Counter[str] = Counter()
        self._last_accepted = self._paused_until = self.asked_until = -math.inf
        self._in_a_row = self._pauses = 0

    def may_start(self, now: float) -> bool:
        return now >= max(self._paused_until, self.asked_until)

    def note(self, slot: str, answer: Answer, started: float, now: float) -> None:
        if answer.result == "accepted":
            self._last_accepted = max(self._last_accepted, started)
            self._paused_until, self._in_a_row, self._pauses = -math.inf, 0, 0
            return
        self._in_a_row += 1
        self.asked_until = max(self.asked_until, now + answer.retry_after)
        if self._in_a_row >= SITE_FAILURES and started >= self._paused_until:
            # Refusals may be a run of bad events with good ones behind them, so their pause does not grow.
            self._pauses = 1 if answer.result == "refused" else self._pauses + 1
            self._paused_until = now + pause(self._pauses)
        if answer.result in PATIENCE:
            event = self._events.setdefault(slot, _Failing(now))
            event.failures += 1
            event.counted += self._last_accepted > event.since and self._in_a_row < SITE_FAILURES
            event.patience = PATIENCE[answer.result]

    def lets_others_by(self, slot: str) -> bool:
        """With no sign that the site works, only now and then: that finds out, and seldom upsets the order."""
        if not (event := self._events.get(slot)) or event.failures < event.patience:
            return False
        return bool(event.counted) or event.failures % event.patience == 0

    def given_up(self, slot: str) -> bool:
        return slot in self._events and self._events[slot].counted >= self._events[slot].patience

    def forget(self, listing: str, slot: str) -> None:
        """An event has left its queue."""
        self._events.pop(slot, None)
        self._turns.pop(listing, None)

    def next_turn(self, listing: str) -> float:
        """How many seconds a listing waits after a turn that failed."""
        self._turns[listing] += 1
        return pause(self._turns[listing])
