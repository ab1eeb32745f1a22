"""The `analyse` and `backfill` stages: read a photo's blob, decode it once, judge it, and announce the result."""

import secrets
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import repeat, takewhile

import structlog
from more_itertools import map_reduce, partition, split_into
from PIL import Image

from models.runtime import Model
from processors.cores import usable_cores
from processors.errors import InputError, Unavailable
from processors.images.decode import Rejected, encode_rendition
from processors.judgement import Judgement
from processors.scoring import score_photo
from processors.settings import ScoringSettings
from streams import metrics
from streams.analyse.decoders import Decoded, DecoderFailed, DecoderHung, Decoders
from streams.analyse.models import ModelFault
from streams.events import PhotoAnalysed, PhotoUploaded, RescoreRequested
from streams.photos.state import Photo
from streams.runtime.stage import Handler, Stage
from streams.services import Services
from streams.sources import FolderSource, UnreadableFile
from streams.storage.blobs import FolderBlobs, MissingBlob, blob_key
from streams.topics import PHOTOS_ANALYSED, PHOTOS_BACKFILL, PHOTOS_UPLOADED, Topic

log = structlog.get_logger(__name__)

Work = PhotoUploaded | RescoreRequested

# A backfill photo waits this long for a gap between live batches. It bounds the backfill's share without starving it.
_YIELD_SECONDS = 1
_GAP_SECONDS = 0.05
_JUDGED_AT_ONCE = 16


@dataclass
class _Task:
    event: Work
    known: Photo
    decoded: Decoded | None = None
    rejection: str | None = None
    failure: str | None = None
    hung: bool = False
    judgements: list[Judgement] = field(default_factory=list)


def _needed(event: Work, known: Photo, versions: Sequence[str]) -> bool:
    """False for a repeat, and for an upload that has since been replaced or deleted."""
    if isinstance(event, RescoreRequested):
        return known.ready and not all(map(known.judgement, versions))
    return known.needs_analysis(event)


def _lacking(task: _Task, models: Sequence[Model]) -> tuple[Model, ...]:
    """A rescore runs only the models that have not judged the photo."""
    rescore = isinstance(task.event, RescoreRequested)
    return tuple(model for model in models if not (rescore and task.known.judgement(model.bundle.version)))


class Analyser(Handler):
    """A stage's decoders and threads. The backfill has its own, so that no live upload waits for one of its files."""

    def __init__(self, services: Services, topic: Topic, stage: str) -> None:
        self._services, self._topic, self._stage = services, topic, stage
        try:
            services.models.check()
        except ModelFault as fault:
            raise InputError(str(fault)) from fault
        except Unavailable as outage:  # the worker's other stages need not wait for Triton
            log.warning("waiting", stage=stage, why=str(outage))
        config = services.config
        # One more than the cores, to fill the moments in which the others wait for a file.
        decoders = config.decoders or usable_cores() + 1
        self._decoders = Decoders(decoders, config.images, config.decode_seconds, ready=topic is PHOTOS_UPLOADED)
        # More threads than decoders, so that none of those waits for the blob store.
        self._threads = ThreadPoolExecutor(2 * decoders, stage)
        self._cores = min(decoders, usable_cores())
        self._judges = ThreadPoolExecutor(self._cores, f"{stage}-judge")
        self._progressed = 0.0
        services.owns(self)

    def progressed(self) -> float:
        return self._progressed

    def handle(self, events: Sequence[Work]) -> None:
        services = self._services
        ranking = services.models.ranking()
        models = [services.models.open(info) for info in ranking.models]
        events = list(dict.fromkeys(events))
        known = zip(events, services.photos.load([event.id for event in events]), strict=True)
        tasks = [_Task(event, photo) for event, photo in known if _needed(event, photo, ranking.versions)]

        self._analyse(tasks, models)
        if failed := [task for task in tasks if task.failure]:
            # An outage may have ended just now, so a photo must fail between two checks that pass.
            self.check()
            self._analyse([task for task in failed if not task.hung], models)
            self.check()

        results = [result for task in tasks if (result := self._result(task))]
        services.publisher.send(PHOTOS_ANALYSED, results)
        for task in tasks:
            _count(task, ranking.scoring)

    def check(self) -> None:
        """Take a good picture the way that a photo goes: through the blob store, a decoder and each model."""
        services = self._services
        services.check_blobs()
        services.models.check()
        key = blob_key("originals", f"check-{secrets.token_hex(8)}", services.revision())
        services.blobs.put(key, encode_rendition(Image.radial_gradient("L").convert("RGB")))
        try:
            self._decode(key, [services.models.open(info) for info in services.models.ranking().models])
        except (InputError, DecoderFailed) as error:
            raise Unavailable(f"A picture that is known to be good fails too: {error}") from error
        finally:
            services.blobs.delete(key)

    def give_up(self, event: Work, reason: str) -> bool:
        """An upload that keeps raising still gets a final status."""
        (known,) = self._services.photos.load([event.id])
        result = self._result(_Task(event, known, failure=reason))
        self._services.publisher.send(PHOTOS_ANALYSED, [result] if result else [])
        return True

    def _decode(self, key: str, models: Sequence[Model]) -> Decoded:
        services, bundles = self._services, [model.bundle for model in models]
        limit = services.config.images.max_bytes + 1  # one byte too many is enough for the decoder to name the limit
        # A folder is read by the decoder itself. Waiting for S3 would leave its core idle.
        if isinstance(services.blobs, FolderBlobs):
            with suppress(Unavailable):
                return self._decoders.decode(partial(services.blobs.get, key, limit), bundles)
        return self._decoders.decode(services.read_blob(key, limit), bundles)

    def _decode_in_place(self, name: str, key: str, models: Sequence[Model]) -> Decoded:
        source, bundles = self._services.sources[name], [model.bundle for model in models]
        limit = self._services.config.images.max_bytes + 1
        if isinstance(source, FolderSource):
            source.check_lately()  # a decoder would wait far longer for a mount that hangs
            try:
                return self._decoders.decode(source.reader(key, limit), bundles)
            except UnreadableFile:
                pass
            except DecoderFailed:
                source.read(key, limit)  # raises if it was the read that hung
                raise
        return self._decoders.decode(source.read(key, limit), bundles)

    def _analyse(self, tasks: Sequence[_Task], models: Sequence[Model]) -> None:
        for lacking, some in map_reduce(tasks, lambda task: _lacking(task, models)).items():
            self._analyse_with(some, lacking)

    def _analyse_with(self, tasks: Sequence[_Task], models: Sequence[Model]) -> None:
        """Photos are judged while the next are being decoded, so that no core waits."""
        decoded = (task for task in self._threads.map(lambda task: self._read(task, models), tasks) if task.decoded)
        sizes = repeat(_JUDGED_AT_ONCE) if self._services.config.triton else _tapering(len(tasks), self._cores)
        judged = self._judges.map(lambda some: _judge(some, models), takewhile(bool, split_into(decoded, sizes)))
        self._store_renditions(tasks)
        list(judged)

    def _store_renditions(self, tasks: Sequence[_Task]) -> None:
        renditions = {
            blob_key("renditions", task.event.id, task.event.revision): task.decoded.rendition
            for task in tasks
            if task.decoded and isinstance(task.event, PhotoUploaded)
        }
        with _timed("store", len(renditions)):
            self._services.blobs.put_all(renditions)

    def _read(self, task: _Task, models: Sequence[Model]) -> _Task:
        event, task.failure = task.event, None
        source, key = (event.source, event.blob) if isinstance(event, PhotoUploaded) else (None, task.known.rendition)
        try:
            with metrics.STEP_SECONDS.labels("decode").time():
                task.decoded = self._decode_in_place(source, key, models) if source else self._decode(key, models)
        except Rejected as error:
            task.rejection = str(error)
        except (MissingBlob, DecoderFailed) as error:
            task.failure, task.hung = str(error), isinstance(error, DecoderHung)
        self._progressed = time.monotonic()
        return task

    def _result(self, task: _Task) -> PhotoAnalysed | None:
        event, judgements = task.event, tuple(task.judgements)
        if isinstance(event, RescoreRequested):
            if task.known.analysis and judgements:
                return task.known.analysis.model_copy(update={"judgements": task.known.judgements + judgements})
            self._dead_letter(task)
            return None
        hide = self._services.config.start_hidden and self._is_new_picture(task)
        upload = event.model_copy(update={"hidden": True}) if hide else event
        if task.decoded:
            return PhotoAnalysed(upload=upload, status="ready", facts=task.decoded.facts, judgements=judgements)
        if task.rejection:
            return PhotoAnalysed(upload=upload, status="rejected", reason=task.rejection)
        return PhotoAnalysed(upload=upload, status="failed", reason=task.failure) if self._dead_letter(task) else None

    def _is_new_picture(self, task: _Task) -> bool:
        """False where the photo stays as its moderators saw it: for the same file again, or one that is refused."""
        known, new = task.known.facts, task.decoded and task.decoded.facts
        if not (known and new and task.decoded and known.model_copy(update={"swatch": new.swatch}) == new):
            return bool(task.decoded) or not task.known.ready
        try:
            return self._services.read_blob(task.known.rendition) != task.decoded.rendition
        except MissingBlob:
            return True

    def _dead_letter(self, task: _Task) -> bool:
        """False if the blob went only because the photo was deleted or replaced meanwhile."""
        services, event = self._services, task.event
        (now,) = services.photos.load([event.id])
        if not _needed(event, now, services.models.ranking().versions):
            return False
        message = self._topic.message(event)
        services.dead_letters.add(self._stage, message, task.failure or task.rejection or "", photo=event.id)
        return True

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._judges.shutdown(cancel_futures=True)
        self._decoders.close()


def _tapering(photos: int, cores: int) -> Iterator[int]:
    """Long runs keep a model's weights in a core's cache, and short ones at the end let the cores finish together."""
    while True:
        yield (size := min(max(photos // (2 * cores), 1), _JUDGED_AT_ONCE))
        photos -= size


def _judge(tasks: Sequence[_Task], models: Sequence[Model]) -> None:
    for index, model in enumerate(models):
        with _timed("infer", len(tasks)):
            judgements = model.judge([task.decoded.inputs[index] for task in tasks if task.decoded])
        for task, judgement in zip(tasks, judgements, strict=True):
            task.judgements.append(judgement)


@contextmanager
def _timed(step: str, photos: int) -> Iterator[None]:
    started = time.perf_counter()
    yield
    took = time.perf_counter() - started
    for _ in range(photos):
        metrics.STEP_SECONDS.labels(step).observe(took / photos)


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


@dataclass
class _LiveWork:
    """Shared by a worker's two stages."""

    running: bool = False
    ended: float = 0.0


@cache
def _live_work(_: Services) -> _LiveWork:
    return _LiveWork()


class _Live(Analyser):
    def __init__(self, services: Services) -> None:
        super().__init__(services, PHOTOS_UPLOADED, "analyse")

    def handle(self, events: Sequence[Work]) -> None:
        # Files in sources are left to the backfill, so that an outage of one cannot hold up live uploads.
        ours, in_place = partition(lambda event: isinstance(event, PhotoUploaded) and event.source, events)
        self._services.publisher.send(PHOTOS_BACKFILL, in_place)
        live = _live_work(self._services)
        live.running = True
        try:
            super().handle(list(ours))
        finally:
            live.running, live.ended = False, time.monotonic()


class _Backfill(Analyser):
    def __init__(self, services: Services) -> None:
        super().__init__(services, PHOTOS_BACKFILL, "backfill")

    def _read(self, task: _Task, models: Sequence[Model]) -> _Task:
        live, deadline = _live_work(self._services), time.monotonic() + _YIELD_SECONDS
        while (now := time.monotonic()) < deadline and (live.running or now - live.ended < _GAP_SECONDS):
            time.sleep(0.02)
        return super()._read(task, models)


ANALYSE = Stage(
    "analyse",
    (PHOTOS_UPLOADED,),
    _Live,
    (PHOTOS_ANALYSED, PHOTOS_BACKFILL),
    batch_size=64,
    within=0.015,
    writes_state=False,
)
BACKFILL = Stage(
    "backfill", (PHOTOS_BACKFILL,), _Backfill, (PHOTOS_ANALYSED,), batch_size=64, within=0.05, writes_state=False
)
