"""Photos on disk, for every file command: finding them, and judging them on all cores."""

import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from processors.cores import usable_cores
from processors.errors import InputError
from processors.images.facts import Facts, read_photo
from processors.images.headers import SNIFF_BYTES, Rejected, check_length, sniff
from processors.judgement import Judgement
from processors.settings import DEFAULT_LIMITS, ImageLimits
from shutterline.offline.sheets import thumbnail
from shutterline.output import note, track

if TYPE_CHECKING:
    from models.bundle import ModelInput
    from models.runtime import Model

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 8
_PHOTO_NAME = re.compile(r"\.(jpe?g|jpe|jfif|png|gif|webp|hei[cf]|hif|avif|tiff?)$", re.IGNORECASE)
# Besides hidden names: what Windows, macOS archives and network drives leave among photos.
_LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir", "$recycle.bin", "#recycle"}
_LITTER |= {"system volume information", "lost+found"}


@dataclass(frozen=True, slots=True)
class Judged:
    file: str
    facts: Facts
    judgement: Judgement
    thumbnail: bytes | None = None


@dataclass(frozen=True, slots=True)
class Unreadable:
    file: str
    reason: str


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Each file that is named, and the photos under each folder, in order of name and once each.

    In a folder, a file counts if its content or its name says that it is a picture, or if it is a document or a video.
    Those that cannot be used are then refused with the reason, while notes and sidecar files are passed over.
    """
    names = [os.fspath(path) for path in paths]
    found: dict[str, str] = {}
    for path in names:
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or folder")
        for file in _walk(path) if os.path.isdir(path) else [path]:
            found.setdefault(os.path.abspath(file), file)
    if not found:
        raise InputError(f"no photos in {', '.join(names)}")
    return list(found.values())


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _LITTER


def _walk(top: str) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    visited = set()
    for folder, folders, names in os.walk(top, onerror=fail, followlinks=True):
        visited.add(os.path.realpath(folder))
        unseen = (name for name in folders if os.path.realpath(os.path.join(folder, name)) not in visited)
        folders[:] = sorted(name for name in unseen if not _is_litter(name))
        files = (os.path.join(folder, name) for name in sorted(names) if not _is_litter(name))
        yield from filter(_may_be_photo, files)


def _may_be_photo(file: str) -> bool:
    if not os.path.isfile(file):  # Opening a pipe would wait for ever. A broken link is reported.
        return not os.path.exists(file) and bool(_PHOTO_NAME.search(file))
    if _PHOTO_NAME.search(file):
        return True
    try:
        with open(file, "rb") as stream:
            start = stream.read(SNIFF_BYTES)
    except OSError:
        return True
    return not start or sniff(start) is not None


def read_file(file: str | os.PathLike[str], limits: ImageLimits = DEFAULT_LIMITS) -> bytes:
    """A file's bytes, or `Rejected` if it is too long or cannot be read."""
    try:
        with open(file, "rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            check_length(size, limits)
            return stream.read(size or limits.max_bytes + 1)  # A pipe has no size.
    except OSError as error:
        raise Rejected("damaged", f"the file cannot be read: {error.strerror}") from error


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> Iterator[Result]:
    """`map` with one thread a core and a bounded queue. Decoders and the model release Python's lock."""
    threads = threads or usable_cores()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 8 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_files(work: Callable[[Item], Result], files: Collection[Item]) -> Iterator[Result]:
    """`in_parallel` with a progress bar."""
    return track(in_parallel(work, files), "Reading photos", len(files))


def attempt(work: Callable[[str], Result], file: str) -> Result | Unreadable:
    """`work(file)`, or the reason why the file cannot be used."""
    try:
        return work(file)
    except InputError as error:
        return Unreadable(file, str(error))
    except MemoryError:
        return Unreadable(file, "there is not enough memory to decode it")


def readable(results: Iterable[Result | Unreadable]) -> Iterator[Result]:
    """The results of usable files. It says which files are skipped, and fails if all of them are."""
    some = False
    for result in results:
        if isinstance(result, Unreadable):
            note(f"Skipped {result.file}: {result.reason}")
        else:
            some = True
            yield result
    if not some:
        raise InputError("none of these files can be used")


def judge_files(
    files: Sequence[str], model: "Model", limits: ImageLimits = DEFAULT_LIMITS, *, thumbnails: bool = False
) -> Iterator[Judged | Unreadable]:
    """One result for each file, in order, with a progress bar on a terminal."""

    def prepare(file: str) -> tuple[Facts, "ModelInput", bytes | None]:
        facts, image = read_photo(read_file(file, limits), limits)
        return facts, model.bundle.prepare(image), thumbnail(image) if thumbnails else None

    def judge(batch: Sequence[str]) -> list[Judged | Unreadable]:
        photos = [attempt(prepare, file) for file in batch]
        inputs = [photo[1] for photo in photos if not isinstance(photo, Unreadable)]
        judgements = iter(model.judge(inputs) if inputs else [])
        return [
            photo if isinstance(photo, Unreadable) else Judged(file, photo[0], next(judgements), photo[2])
            for file, photo in zip(batch, photos, strict=True)
        ]

    # Batches suit the model, but a short job needs small ones to keep every core busy to its end.
    size = max(1, min(MAX_BATCH, len(files) // (16 * usable_cores())))
    batches = in_parallel(judge, (files[at : at + size] for at in range(0, len(files), size)))
    return track((result for batch in batches for result in batch), "Reading photos", len(files))
