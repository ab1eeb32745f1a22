"""The background job that posts the queued calls: many listings side by side, and each one's calls in order."""

import asyncio
import threading
import time
from asyncio import to_thread
from functools import cache

import aiohttp
import structlog

from streams.events import WebhookCall
from streams.runtime.stage import Job
from streams.services import Services
from streams.topics import WEBHOOKS_REPLAYED
from streams.webhooks.retries import Retries
from streams.webhooks.site import Answer, open_session, post
from streams.webhooks.store import slot

log = structlog.get_logger(__name__)

NAME = "webhooks"
_POLL_SECONDS, _IDLE_SECONDS, _STOP_SECONDS, _REPORT_SECONDS = 0.1, 5, 2, 60


class Sender:
    """One thread runs it, and any may close it."""

    def __init__(self, services: Services) -> None:
        self._services, self._store, self._settings = services, services.webhooks, services.config.webhook
        self._retries, self._next_report = Retries(), 0.0
        self._noted: tuple[str | None, int] | None = None
        self._closing, self._running = threading.Event(), threading.Lock()

    def run(self) -> None:
        """Returns when it is closed, has had nothing to send for a while, or the job's lease has passed to another."""
        with self._running:
            asyncio.run(self._send())

    def close(self) -> None:
        """Calls under way get a moment to finish. The rest are sent again by the next sender."""
        self._closing.set()
        if self._running.acquire(timeout=_STOP_SECONDS + 1):
            self._running.release()

    async def _send(self) -> None:
        services, limit = self._services, self._settings.concurrency
        turns: dict[str, asyncio.Task[None]] = {}
        lease, worked = services.redis.get(services.keys.job(NAME)), time.monotonic()
        async with open_session(self._settings) as session:
            try:
                while not self._closing.is_set() and time.monotonic() - worked < _IDLE_SECONDS:
                    if services.redis.get(services.keys.job(NAME)) != lease:
                        return
                    if _has_work(services):
                        worked = time.monotonic()
                        for listing in self._store.due(2 * limit) if self._retries.may_start(worked) else ():
                            if listing not in turns and len(turns) < limit:
                                turns[listing] = asyncio.create_task(self._turn(session, listing))
                    if not turns:
                        await asyncio.sleep(_POLL_SECONDS)
                        continue
                    await asyncio.wait(turns.values(), timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                    for listing in [listing for listing, turn in turns.items() if turn.done()]:
                        turns.pop(listing).result()
                if turns:
                    await asyncio.wait(turns.values(), timeout=_STOP_SECONDS)
            finally:
                for turn in turns.values():
                    turn.cancel()
                await asyncio.gather(*turns.values(), return_exceptions=True)

    async def _turn(self, session: aiohttp.ClientSession, listing: str) -> None:
        """Send a listing's calls, up to the first that fails, unless that has failed long enough to let the rest by."""
        store, retries = self._store, self._retries
        failed: list[WebhookCall] = []
        for call in await to_thread(store.queued, listing):
            if self._closing.is_set() or time.monotonic() < retries.asked_until:
                break
            if await to_thread(store.outdated, call):
                await self._remove(call)
                continue
            started = time.monotonic()
            answer = await post(session, self._settings, call)
            retries.note(slot(call), answer, started, time.monotonic())
            await self._report(answer)
            if answer.result == "accepted":
                # A decision that this one has overtaken must never arrive after it.
                for overtaken in [earlier for earlier in failed if earlier.about == call.about == "listing.decided"]:
                    failed.remove(overtaken)
                    await self._remove(overtaken)
                await self._remove(call)
            elif retries.given_up(slot(call)):
                await to_thread(self._bury, call, answer)
                await self._remove(call)
            else:
                failed.append(call)
                if answer.result == "unavailable" or not retries.lets_others_by(slot(failed[0])):
                    break
        await to_thread(store.schedule, listing, retries.next_turn(listing) if failed else None)

    async def _remove(self, call: WebhookCall) -> None:
        await to_thread(self._store.remove, call)
        self._retries.forget(call.listing, slot(call))

    async def _report(self, answer: Answer) -> None:
        # A run of like answers is recorded once a second, since each write waits for Redis's disk.
        if (seen := (answer.why, int(time.monotonic()))) != self._noted:
            self._noted = seen
            await to_thread(self._store.note, answer.why)
        if answer.why and time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _REPORT_SECONDS
            log.warning("webhook failed", why=answer.why)

    def _bury(self, call: WebhookCall, answer: Answer) -> None:
        message = WEBHOOKS_REPLAYED.message(call)
        reason = f"{answer.why}, again and again for {call.about} {call.id}, while it accepted other calls."
        self._services.dead_letters.add(NAME, message, reason)


def _has_work(services: Services) -> bool:
    """Calls from a backup wait until the state has caught up, since their covers may have changed."""
    return bool(services.webhooks.count()) and services.origin.load().phase is None


@cache
def _sender(services: Services) -> Sender:
    return services.owns(Sender(services))


JOB = Job(NAME, 0.1, lambda services: _sender(services).run(), due=_has_work)
