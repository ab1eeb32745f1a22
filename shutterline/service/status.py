"""How the service is doing: for the readiness probe, the metrics, `doctor` and the console's overview."""

import time
from collections.abc import Callable
from typing import Any, cast

from processors.errors import InputError
from processors.record import Record
from streams.covers.stage import ACTIVITY_STEP
from streams.pipeline import INPUTS
from streams.runtime.dead_letters import count_letters
from streams.services import OUTAGES, Services

STATUSES = ("pending", "ready", "rejected", "failed")


class Moment(Record):
    """Ten seconds of work."""

    at: int
    """Their start, in seconds since 1970."""
    photos_per_second: float
    seconds_to_cover: float | None
    """The mean time from acceptance to updated covers."""


class Overview(Record):
    model: str
    rescoring_to: str | None
    photos: dict[str, int]
    """By status."""
    listings: int
    backlog: dict[str, int] | None
    """Events waiting for each stage; null if Kafka does not answer."""
    dead_letters: int
    activity: list[Moment]
    """The last ten minutes, oldest first. The last is still being counted."""
    latest: list[str]
    """The IDs of the photos last analysed, newest first."""


def dependency_faults(services: Services) -> dict[str, str | None]:
    """Why each thing that an upload needs would refuse one; None where it would not."""

    def redis() -> None:
        services.models.ranking()
        services.confirm_writes()

    checks = {"redis": redis, "kafka": lambda: services.publisher.check(), "blobs": services.probe_blobs}
    return {name: fault_of(check) for name, check in checks.items()}


def fault_of(check: Callable[[], object]) -> str | None:
    try:
        check()
    except (*OUTAGES, InputError) as error:
        return str(error)
    return None


def photo_totals(services: Services) -> dict[str, int]:
    counts = cast(Any, services.redis.hmget(services.keys.totals(), STATUSES))
    return {status: int(count or 0) for status, count in zip(STATUSES, counts, strict=True)}


def backlog(services: Services) -> dict[str, int] | None:
    try:
        services.publisher.check_if_suspect()
        return services.admin.lag(INPUTS)
    except OUTAGES:
        return None


def overview(services: Services, latest: int = 24) -> Overview:
    keys, ranking, now = services.keys, services.models.ranking(), time.time()
    last = int(now) // ACTIVITY_STEP * ACTIVITY_STEP
    starts = range(last - 59 * ACTIVITY_STEP, last + 1, ACTIVITY_STEP)
    pipe = services.redis.pipeline(transaction=False)
    pipe.zcard(keys.listings())
    pipe.zrevrange(keys.recent(), 0, latest - 1)
    for start in starts:
        pipe.hmget(keys.activity(start), ["photos", "seconds"])
    listings, recent, *counts = pipe.execute()
    return Overview(
        model=ranking.active.version,
        rescoring_to=ranking.next.version if ranking.next else None,
        photos=photo_totals(services),
        listings=listings,
        backlog=backlog(services),
        dead_letters=count_letters(services),
        activity=[
            Moment(
                at=start,
                photos_per_second=int(photos or 0) / min(ACTIVITY_STEP, max(1.0, now - start)),
                seconds_to_cover=float(seconds) / int(photos) if photos else None,
            )
            for start, (photos, seconds) in zip(starts, counts, strict=True)
        ],
        latest=[photo.decode() for photo in recent],
    )
