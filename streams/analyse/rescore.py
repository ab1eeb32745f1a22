"""Moves the stored photos to another model. Every step can be run again, so an interrupted move resumes."""

import time
from collections.abc import Callable
from typing import Any

from more_itertools import chunked

from processors.errors import InputError, Unavailable
from streams.analyse.models import Cause, ModelInfo, Ranking
from streams.analyse.stage import BACKFILL
from streams.events import RescoreRequested
from streams.pipeline import INPUTS
from streams.runtime.stage import Report
from streams.services import Services
from streams.storage.redis import PAGE
from streams.topics import PHOTOS_BACKFILL

_STALL_SECONDS = 300
_ROUNDS = 3


def _retiring(known: Ranking, **models: ModelInfo | None) -> dict[str, Any]:
    """The change to these models, with the versions that it leaves unused marked for dropping."""
    after = known.model_copy(update=models)
    before, kept = ({m.version for m in (r.active, r.next, r.previous) if m} for r in (known, after))
    retired = tuple(sorted((before | set(known.retired)) - kept))
    settled, held = known.settled and not retired, known.held and after.next == known.next
    return {**models, "retired": retired, "settled": settled, "held": held}


def cancel(services: Services) -> None:
    services.models.change(lambda known: _retiring(known, next=None))


def rescore(
    services: Services,
    target: ModelInfo,
    report: Report,
    *,
    force: bool = False,
    hold: bool = False,
    by: Cause = "rescore",
) -> None:
    """Judge every photo with `target` while the active model still answers, then switch in one step, or `hold`."""

    def begin(known: Ranking) -> dict[str, Any]:
        return _retiring(known, next=None if known.active.version == target.version else target)

    def switch(known: Ranking) -> dict[str, Any]:
        if known.next != target:
            raise InputError("Another `rescore` has changed the target since this one began.")
        return {"held": True} if hold else _retiring(known, active=target, next=None, previous=known.active)

    if services.models.change(begin).next:
        services.confirm_writes()
        _drain(services, "Finishing earlier work", report)
        for _ in range(_ROUNDS):
            if not (behind := _behind(services, target.version)):
                break
            for page in chunked(behind, PAGE):
                services.publisher.send(PHOTOS_BACKFILL, page)
            _drain(services, "Rescoring", report)
        else:
            if not force and (behind := _behind(services, target.version)):
                raise InputError(
                    f"{len(behind)} photos, such as {behind[0].id}, could not be rescored, so the model has not "
                    "switched. `shutterline dead-letters list` says why. With --force they are left unranked."
                )
        services.models.change(switch, None if hold else by)
    services.confirm_writes()
    _wait("Choosing covers again", lambda: int(not services.models.ranking().settled), report, stall=86_400)


def _behind(services: Services, version: str) -> list[RescoreRequested]:
    return [
        RescoreRequested(id=photo.id, revision=photo.upload.revision)
        for page in services.photos.scan()
        for photo in page
        if photo.ready and not photo.judgement(version)
    ]


def _drain(services: Services, title: str, report: Report) -> None:
    """Wait until what is on the backfill now has passed through it and then through each stage after it."""
    for stage in BACKFILL.name, "covers", "index":
        if stage == "index" and not services.admin.has_members(stage):  # it is optional
            continue
        _wait(title, unread(services, stage), report, _STALL_SECONDS)
        title = "Recording"


def unread(services: Services, stage: str) -> Callable[[], int]:
    first, end = services.admin.bounds(INPUTS.get(stage, ()))
    return lambda: sum(max(0, end[place] - at) for place, at in services.admin.positions(stage, first).items())


def _wait(title: str, remaining: Callable[[], int], report: Report, stall: float) -> None:
    total = least = remaining()
    moved = time.monotonic()
    while least:
        report(title, total - least, total)
        time.sleep(0.5)
        if (now := remaining()) < least:
            least, moved = now, time.monotonic()
        elif time.monotonic() - moved > stall:
            raise Unavailable(
                "The rescore is not moving. Check that workers are running and, with Triton, that it holds both "
                "models. Then run the same command to resume."
            )
