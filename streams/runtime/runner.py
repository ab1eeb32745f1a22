"""Takes a batch of Kafka records to the point where it is safe to acknowledge. No error gets past this module."""

import threading
import time
from collections.abc import Sequence

import structlog
from tenacity import RetryCallState, RetryError, Retrying, stop_when_event_set, wait_exponential

from processors.errors import InputError, Unavailable
from streams import metrics
from streams.events import Event
from streams.runtime.stage import Stage
from streams.services import Services
from streams.storage.redis import OUTAGES
from streams.topics import Message

log = structlog.get_logger(__name__)


class Runner:
    def __init__(self, services: Services, stage: Stage, stopping: threading.Event) -> None:
        self.services, self.stage, self.stopping = services, stage, stopping
        self._topics = {topic.name: topic for topic in stage.inputs}
        self._handler = stage.start(services)
        self._redis_run = services.redis.run_id()
        self._trying_since: float | None = None
        self.busy = False
        self.batches = 0
        for kind in "outage", "event", "job", "consumer":
            metrics.ERRORS.labels(stage.name, kind)
        for counter in metrics.EVENTS, metrics.DEAD_LETTERS:
            counter.labels(stage.name)

    @property
    def hung(self) -> bool:
        """A try has neither ended nor moved for too long. Waiting out an outage is not being hung."""
        since, config = self._trying_since, self.services.config
        moved = max(since, self._handler.progressed()) if since else time.monotonic()
        return time.monotonic() - moved > config.stuck_seconds + 4 * config.decode_seconds

    def process(self, messages: Sequence[Message]) -> bool:
        """True once the batch may be acknowledged; false if the worker was stopped first."""
        retrying = Retrying(
            wait=wait_exponential(multiplier=0.1, max=2),
            stop=stop_when_event_set(self.stopping),
            sleep=self._sleep,
            before_sleep=self._report,
        )
        self.busy, started = True, time.perf_counter()
        try:
            retrying(self._try, messages)
        except RetryError:
            return False
        finally:
            self.busy = False
            self.batches += 1
        name, seconds = self.stage.name, time.perf_counter() - started
        metrics.EVENTS.labels(name).inc(len(messages))
        metrics.BATCH_SIZE.labels(name).observe(len(messages))
        metrics.BATCH_SECONDS.labels(name).observe(seconds)
        log.debug("batch", stage=name, events=len(messages), seconds=round(seconds, 4))
        return True

    def _sleep(self, seconds: float) -> None:
        self.stopping.wait(seconds)

    def _report(self, state: RetryCallState) -> None:
        metrics.ERRORS.labels(self.stage.name, "outage").inc()
        if state.outcome and state.attempt_number % 15 == 1:
            log.warning(
                "waiting", stage=self.stage.name, tries=state.attempt_number, why=str(state.outcome.exception())
            )

    def _try(self, messages: Sequence[Message]) -> None:
        self._trying_since = time.monotonic()
        try:
            parsed = []
            for message in messages:
                try:
                    parsed.append((message, self._topics[message.topic].parse(message)))
                except InputError as error:
                    self.services.dead_letters.add(self.stage.name, message, str(error))
            self._handle(parsed)
            if self.stage.writes_state:
                self._confirm()
        finally:
            self._trying_since = None

    def _handle(self, parsed: Sequence[tuple[Message, Event]], again: bool = False) -> None:
        if not parsed:
            return
        try:
            self._handler.handle([event for _, event in parsed])
        except OUTAGES:
            raise
        except Exception as error:
            # Redis words some outages, such as a full disk, as errors of the command.
            self.services.confirm_writes()
            metrics.ERRORS.labels(self.stage.name, "event").inc()
            if again:
                log.exception("event failed", stage=self.stage.name)
                ((message, event),), reason = parsed, f"{type(error).__name__}: {error}"
                if not self._handler.give_up(event, reason):
                    self.services.dead_letters.add(self.stage.name, message, reason)
            else:
                for one in parsed:
                    self._trying_since = time.monotonic()
                    self._handle([one], again=True)

    def _confirm(self) -> None:
        before, self._redis_run = self._redis_run, self.services.confirm_writes()
        if self._redis_run != before:
            raise Unavailable("Redis restarted, and may have lost this batch's writes.")
