"""The models in use and the weights to rank by. They live in Redis, so that every replica ranks alike."""

import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import structlog
from filelock import FileLock
from PIL import Image

from models.bundle import MANIFEST, NETWORK, TEXT_NETWORK, TOKENIZER, Bundle, cache_folder, check_network, load_bundle
from models.runtime import Model
from processors.errors import InputError, Unavailable
from processors.record import Record
from processors.settings import RankingSettings
from streams.config import Config
from streams.storage.redis import OUTAGES, Pipeline
from streams.storage.store import Store

if TYPE_CHECKING:
    from streams.services import Services

log = structlog.get_logger(__name__)
Cause = Literal["first start", "apply", "undo", "up", "rescore"]
EDITION = 2


class ModelFault(Unavailable):
    """A model cannot be loaded or run, and not because a server is down."""


class ModelInfo(Record):
    version: str
    labels: tuple[str, ...]
    subjects: tuple[str, ...] = ()
    duplicate_similarity: float
    files: tuple[str, ...]
    """The bundle's files, as kept in the blob store."""


class Ranking(RankingSettings):
    active: ModelInfo
    """What every answer comes from."""
    next: ModelInfo | None = None
    """What a rescore is moving to. Uploads get both."""
    held: bool = False
    """Every photo has been judged by `next`, and the rescore waits to be told to switch."""
    previous: ModelInfo | None = None
    """What the last rescore left. Its judgements are kept, which makes moving back quick."""
    retired: tuple[str, ...] = ()
    """Versions whose judgements are being dropped."""
    changed_at: int = 0
    """The revision of the latest `Change`."""
    edition: int = 1
    """That of the code which chooses covers. A release that chooses differently has a higher one."""
    settled: bool = True
    """False until every stored photo has been ranked again after a change."""

    @property
    def models(self) -> list[ModelInfo]:
        return [self.active, self.next] if self.next else [self.active]

    @property
    def versions(self) -> list[str]:
        return [model.version for model in self.models]


class Change(RankingSettings):
    """The settings and the model from some moment on."""

    at: int
    """A revision."""
    by: Cause
    model: str

    @classmethod
    def to(cls, ranking: Ranking, at: int, by: Cause) -> "Change":
        return cls(**dict(RankingSettings.of(ranking)), at=at, by=by, model=ranking.active.version)


@lru_cache(maxsize=4)
def parse_ranking(stored: bytes | None) -> Ranking:
    if stored is None:
        raise Unavailable("Redis holds no Shutterline state. If it was lost, restore a backup.")
    return Ranking.model_validate_json(stored)


class ModelStore(Store):
    """The stored `Ranking`, and the models that it names.

    A bundle is copied to the blob store when it comes into use. So each worker can load it, even after an upgrade
    has replaced the one in the package.
    """

    def __init__(self, services: "Services") -> None:
        super().__init__(services)
        self._open: dict[str, Model] = {}
        self._lock = threading.Lock()

    def ranking(self) -> Ranking:
        return parse_ranking(self.redis.get(self.keys.ranking()))

    def in_use(self) -> list[ModelInfo]:
        """The active model, and those that a rescore moves to or could move back to. None in a new service."""
        ranking = self.ranking() if self.redis.exists(self.keys.ranking()) else None
        return [info for info in (ranking.active, ranking.next, ranking.previous) if info] if ranking else []

    def begin(self) -> None:
        """Give an empty Redis the configured model and settings."""
        if not self.redis.exists(self.keys.ranking()):
            active = self.store(load_bundle(self.config.model))
            first = Ranking(active=active, edition=EDITION, **dict(RankingSettings.of(self.config)))
            self.redis.set(self.keys.ranking(), first.model_dump_json(), nx=True)

    def history(self) -> list[Change]:
        """Oldest first."""
        stored = self.redis.zrange(self.keys.ranking_history(), 0, -1)
        first = [] if stored else [Change.to(self.ranking(), self.services.origin.load().revision, "first start")]
        return first + [Change.model_validate_json(change) for change in stored]

    def change(self, fields: Callable[[Ranking], dict[str, Any]], by: Cause | None = None) -> Ranking:
        """Replace some fields atomically. With `by`, a change is put in the history and every photo is ranked again."""

        def attempt(pipe: Pipeline) -> Ranking:
            known = self.ranking()
            changed, entries = known.model_copy(update=fields(known)), []
            if by and changed != known:
                last = self.history()[-1]
                entries = [last, Change.to(changed, at := self.services.revision(last.at), by)]
                changed = changed.model_copy(update={"changed_at": at, "settled": False})
            pipe.multi()
            if changed != known:
                pipe.set(self.keys.ranking(), changed.model_dump_json())
            for entry in entries:
                pipe.zremrangebyscore(self.keys.ranking_history(), entry.at, entry.at)
                pipe.zadd(self.keys.ranking_history(), {entry.model_dump_json(): entry.at})
            return changed

        return self.redis.transact(attempt, self.keys.ranking())

    def store(self, bundle: Bundle) -> ModelInfo:
        check_network(bundle)
        files = [NETWORK, *([TEXT_NETWORK, TOKENIZER] if bundle.manifest.text_tower else []), MANIFEST]
        for name in files:
            self.services.blobs.put(f"bundles/{bundle.version}/{name}", bundle.path(name).read_bytes())
        return ModelInfo(
            version=bundle.version,
            labels=bundle.manifest.labels,
            subjects=bundle.manifest.subjects,
            duplicate_similarity=bundle.manifest.duplicate_similarity,
            files=tuple(files),
        )

    def bundle(self, info: ModelInfo) -> Bundle:
        """From the package, the cache, the blob store or the `model` setting. A whole copy replaces a damaged one."""
        cached = cache_folder() / "stored-bundles" / info.version
        for name in "fast", str(cached):
            with suppress(InputError, OSError):
                return _whole(name, info)
        try:
            return self._fetch(info, cached)
        except (InputError, OSError) as error:
            fault = str(error)
        with suppress(InputError, OSError):
            self.store(bundle := _whole(self.config.model, info))
            log.warning("replaced a damaged model in the blob store", model=info.version, why=fault)
            return bundle
        raise ModelFault(
            f"The model {info.version} cannot be loaded from the blob store: {fault}. "
            "Set SHUTTERLINE_MODEL to a whole copy of it, which then replaces the stored one."
        )

    def _fetch(self, info: ModelInfo, folder: Path) -> Bundle:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            with suppress(InputError, OSError):
                return _whole(str(folder), info)  # another process has fetched it
            (draft := Path(scratch, info.version)).mkdir()
            for name in info.files:
                (draft / name).write_bytes(self.services.read_blob(f"bundles/{info.version}/{name}"))
            _whole(str(draft), info)
            shutil.rmtree(folder, ignore_errors=True)
            return load_bundle(str(draft.rename(folder)))

    def open(self, info: ModelInfo) -> Model:
        """The process's one instance of a model. Every failure is `Unavailable`, since no photo is to blame."""
        with self._lock:
            if info.version not in self._open:
                with _no_photos_fault(info):
                    self._open[info.version] = open_model(self.config, self.bundle(info))
            return self._open[info.version]

    def check(self) -> None:
        """Raise `Unavailable` unless each model in use judges a blank picture. One that does not is opened anew."""
        for info in self.ranking().models:
            try:
                with _no_photos_fault(info):
                    try_model(self.open(info))
            except ModelFault:
                self._open.pop(info.version, None)
                raise


@contextmanager
def _no_photos_fault(info: ModelInfo) -> Iterator[None]:
    try:
        yield
    except OUTAGES:
        raise
    except Exception as error:
        raise ModelFault(f"The model {info.version} cannot be run: {str(error) or type(error).__name__}") from error


def _whole(name_or_folder: str, info: ModelInfo) -> Bundle:
    bundle = load_bundle(name_or_folder)
    if bundle.version != info.version or not all(bundle.path(name).is_file() for name in info.files):
        raise InputError(f"its {MANIFEST} is damaged, or a file is missing")
    check_network(bundle)
    return bundle


def open_model(config: Config, bundle: Bundle) -> Model:
    """On Triton if that is set, or else in process."""
    if not config.triton:
        return Model(bundle)
    from models.triton.client import TritonRuntime

    tls = config.triton_tls
    runtime = TritonRuntime(
        bundle, config.triton, tls=tls.wanted, ca_file=tls.ca, cert_file=tls.certificate, key_file=tls.key
    )
    return Model(bundle, runtime)


def try_model(model: Model) -> None:
    """Judge a blank picture, which fails if the model cannot be loaded or Triton does not hold it."""
    model.judge([model.bundle.prepare(Image.new("RGB", (256, 256)))])
