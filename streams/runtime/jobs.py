"""Runs background jobs under a lease in Redis, so that each runs once however many replicas there are."""

import secrets
import threading
import time
from concurrent.futures import Future, wait
from typing import Any

import structlog

from streams import metrics
from streams.runtime.stage import Job
from streams.services import Services
from streams.storage.redis import OUTAGES

log = structlog.get_logger(__name__)

LEASE_SECONDS = 15.0
_RETRY_SECONDS = 5.0
_EXTEND = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end"


def run_if_due(services: Services, job: Job, stopping: threading.Event) -> bool:
    """The lease is renewed while the job runs, and then kept until its next turn."""
    key, token = services.keys.job(job.name), secrets.token_hex(8)

    def hold(seconds: float) -> None:
        services.redis.eval(_EXTEND, 1, key, token, max(1, int(seconds * 1000)))

    if (job.due and not job.due(services)) or not services.redis.set(key, token, nx=True, px=int(LEASE_SECONDS * 1000)):
        return False
    done: Future[Any] = Future()

    def run() -> None:
        try:
            done.set_result(job.run(services))  # type: ignore[func-returns-value]
        except Exception as error:
            done.set_exception(error)

    # A daemon, so that a long job never delays a shutdown. Every job can be cut short and run again.
    threading.Thread(target=run, name=f"job-{job.name}", daemon=True).start()
    with metrics.JOB_SECONDS.labels(job.name).time():
        while wait([done], timeout=1).not_done:
            try:
                hold(1 if stopping.is_set() else LEASE_SECONDS)
            except OUTAGES:
                continue
            if stopping.is_set():
                return True
    hold(min(job.every, _RETRY_SECONDS) if done.exception() else job.every)
    done.result()
    return True


def keep_running(services: Services, stage: str, job: Job, stopping: threading.Event) -> None:
    # A little over a second, so that a lease of one has lapsed by the next look.
    pause = min(max(job.every / 4, 1.05), 30)
    last_report = 0.0
    while not stopping.wait(pause):
        try:
            run_if_due(services, job, stopping)
        except OUTAGES:
            metrics.ERRORS.labels(stage, "outage").inc()
        except Exception:
            metrics.ERRORS.labels(stage, "job").inc()
            if time.monotonic() - last_report > 60:
                last_report = time.monotonic()
                log.exception("job failed", job=job.name)
