"""The `analyse` and `backfill` stages: read a photo's blob, decode it once, judge it, and announce the result."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial

from models.runtime import Model
from processors.cores import usable_cores
from processors.images.decode import Rejected
from processors.judgement import Judgement
from processors.scoring import score_photo
from processors.settings import ScoringSettings
from streams import metrics
from streams.analyse.decoders import Decoded, DecoderFailed, Decoders
from streams.events import PhotoAnalysed, PhotoUploaded, RescoreRequested
from streams.photos.state import Photo
from streams.runtime.stage import Handler, Stage
from streams.services import Services
from streams.storage.blobs import FolderBlobs, MissingBlob, blob_key
from streams.topics import PHOTOS_ANALYSED, PHOTOS_BACKFILL, PHOTOS_UPLOADED, Message

Work = PhotoUploaded | RescoreRequested

# A backfill batch waits this long for a gap between live ones. It bounds the backfill's share without starving it.
_YIELD_SECONDS = 3
_GAP_SECONDS = 0.05


@dataclass
class _Task:
    event: Work
    known: Photo
    decoded: Decoded | None = None
    rejection: str | None = None
    failure: str | None = None
    judgements: list[Judgement] = field(default_factory=list)


def _needed(event: Work, known: Photo, versions: Sequence[str]) -> bool:
    """False for a repeat, and for an upload that has since been replaced or deleted."""
    if isinstance(event, RescoreRequested):
        return known.ready and not all(map(known.judgement, versions))
    return known.needs_analysis(event)


class Analyser:
    """A worker's decoders and inference threads, which live uploads and the backfill share."""

    def __init__(self, services: Services) -> None:
        self._services = services
        config = services.config
        self._cores = config.decoders or usable_cores()
        self._decoders = Decoders(self._cores, config.images, config.decode_seconds)
        # More threads than decoders, so that none of those waits for the blob store.
        self._threads = ThreadPoolExecutor(3 * self._cores, "analyse")
        self.live_ended = 0.0
        self.progressed = 0.0
        self.live = threading.Lock()

    def analyse(self, stage: str, events: Sequence[Work]) -> None:
        services = self._services
        ranking = services.models.ranking()
        models = [services.models.open(info) for info in ranking.models]
        events = list(dict.fromkeys(events))
        known = zip(events, services.photos.load([event.id for event in events]), strict=True)
        tasks = [_Task(event, photo) for event, photo in known if _needed(event, photo, ranking.versions)]

        list(self._threads.map(lambda task: self._read(task, models), tasks))
        for index, model in enumerate(models):
            self._judge([task for task in tasks if task.decoded], model, index)

        results = [result for task in tasks if (result := self._result(stage, task))]
        services.publisher.send(PHOTOS_ANALYSED, results)
        for task in tasks:
            _count(task, ranking.scoring)

    def give_up(self, stage: str, event: Work, reason: str) -> None:
        """An upload that keeps raising still gets a final status."""
        (known,) = self._services.photos.load([event.id])
        result = self._result(stage, _Task(event, known, failure=reason))
        self._services.publisher.send(PHOTOS_ANALYSED, [result] if result else [])

    def _read(self, task: _Task, models: Sequence[Model]) -> None:
        services, event = self._services, task.event
        key = event.blob if isinstance(event, PhotoUploaded) else task.known.rendition
        # One byte too many is enough for the decoder to name the limit.
        read = partial(services.blobs.get, key, services.config.images.max_bytes + 1)
        try:
            with metrics.STEP_SECONDS.labels("decode").time():
                # A folder is read by the decoder itself. Waiting for S3 would leave its core idle.
                source = read if isinstance(services.blobs, FolderBlobs) else read()
                task.decoded = self._decoders.decode(source, [model.bundle for model in models])
        except Rejected as error:
            task.rejection = str(error)
        except (MissingBlob, DecoderFailed) as error:
            services.probe_blobs()  # if the store is to blame, the photo waits
            task.failure = str(error)
        if task.decoded and isinstance(event, PhotoUploaded):
            with metrics.STEP_SECONDS.labels("store").time():
                services.blobs.put(blob_key("renditions", event.id, event.revision), task.decoded.rendition)
        self.progressed = time.monotonic()

    def _judge(self, tasks: list[_Task], model: Model, index: int) -> None:
        def judge(share: list[_Task]) -> None:
            started = time.perf_counter()
            judgements = model.judge([task.decoded.inputs[index] for task in share if task.decoded])
            for task, judgement in zip(share, judgements, strict=True):
                task.judgements.append(judgement)
                metrics.STEP_SECONDS.labels("infer").observe((time.perf_counter() - started) / len(share))

        shares = min(len(tasks), 1 if self._services.config.triton else self._cores)
        list(self._threads.map(judge, (tasks[start::shares] for start in range(shares))))

    def _result(self, stage: str, task: _Task) -> PhotoAnalysed | None:
        event, judgements = task.event, tuple(task.judgements)
        if isinstance(event, RescoreRequested):
            if task.known.analysis and judgements:
                return task.known.analysis.model_copy(update={"judgements": judgements})
            self._dead_letter(stage, task)
            return None
        hide = self._services.config.start_hidden and self._is_new_picture(task)
        upload = event.model_copy(update={"hidden": True}) if hide else event
        if task.decoded:
            return PhotoAnalysed(upload=upload, status="ready", facts=task.decoded.facts, judgements=judgements)
        if task.rejection:
            return PhotoAnalysed(upload=upload, status="rejected", reason=task.rejection)
        return (
            PhotoAnalysed(upload=upload, status="failed", reason=task.failure)
            if self._dead_letter(stage, task)
            else None
        )

    def _is_new_picture(self, task: _Task) -> bool:
        """False where the photo stays as its moderators saw it: for the same file again, or one that is refused."""
        if not (task.known.ready and task.decoded and task.decoded.facts == task.known.facts):
            return bool(task.decoded) or not task.known.ready
        try:
            return self._services.blobs.get(task.known.rendition) != task.decoded.rendition
        except MissingBlob:
            return True

    def _dead_letter(self, stage: str, task: _Task) -> bool:
        """False if the blob went only because the photo was deleted or replaced meanwhile."""
        services, event = self._services, task.event
        (now,) = services.photos.load([event.id])
        if not _needed(event, now, services.models.ranking().versions):
            return False
        topic = PHOTOS_UPLOADED if stage == ANALYSE.name else PHOTOS_BACKFILL
        message = Message(topic.name, event.key().encode(), event.model_dump_json().encode(), 0)
        services.dead_letters.add(stage, message, task.failure or task.rejection or "", photo=event.id)
        return True

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._decoders.close()


def _count(task: _Task, scoring: ScoringSettings) -> None:
    if isinstance(task.event, RescoreRequested):
        return
    metrics.PHOTOS.labels("ready" if task.decoded else "rejected" if task.rejection else "failed").inc()
    if not task.decoded:
        return
    facts = task.decoded.facts
    scores = [score_photo(judgement, facts.width, facts.height, scoring) for judgement in task.judgements]
    for judgement, score in zip(task.judgements, scores, strict=True):
        metrics.SCORE.labels(judgement.model).observe(score.value)
    metrics.CATEGORIES.labels(task.judgements[0].category).inc()
    metrics.ADJUSTED.labels("logo").inc(scores[0].is_logo)
    metrics.ADJUSTED.labels("resolution").inc(any(change.name == "resolution" for change in scores[0].adjustments))


@cache
def _shared(services: Services) -> Analyser:
    return services.owns(Analyser(services))


class _Live(Handler):
    stage = "analyse"

    def __init__(self, services: Services) -> None:
        self.analyser = _shared(services)

    def progressed(self) -> float:
        return self.analyser.progressed

    def give_up(self, event: Work, reason: str) -> bool:
        self.analyser.give_up(self.stage, event, reason)
        return True

    def handle(self, events: Sequence[Work]) -> None:
        with self.analyser.live:
            self.analyser.analyse(self.stage, events)
            self.analyser.live_ended = time.monotonic()


class _Backfill(_Live):
    stage = "backfill"

    def handle(self, events: Sequence[Work]) -> None:
        deadline = time.monotonic() + _YIELD_SECONDS
        while (now := time.monotonic()) < deadline and (
            self.analyser.live.locked() or now - self.analyser.live_ended < _GAP_SECONDS
        ):
            time.sleep(0.02)
        self.analyser.analyse(self.stage, events)


ANALYSE = Stage(
    "analyse", (PHOTOS_UPLOADED,), _Live, (PHOTOS_ANALYSED,), batch_size=64, within=0.015, writes_state=False
)
BACKFILL = Stage("backfill", (PHOTOS_BACKFILL,), _Backfill, (PHOTOS_ANALYSED,), batch_size=16, writes_state=False)
