"""Gathering a site's photos for `train quality` and `train categories`, and running those trainings."""

import hashlib
import os
import random
import shutil
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout
from more_itertools import flatten, unique_everseen
from PIL import Image
from pydantic import TypeAdapter, ValidationError

from models.bundle import Bundle
from models.manifest import MAX_LABELS, Label
from models.training.examples import UNITS, Example, Splits, label_by_camera, split
from processors.errors import InputError
from processors.images.decode import decode, encode_rendition
from processors.images.facts import read_photo
from processors.images.headers import Rejected
from processors.settings import ImageLimits
from shutterline.offline.files import find_photos, in_parallel, map_files, read_file
from shutterline.output import note, progress

if TYPE_CHECKING:
    from models.training import categories, quality
    from streams.services import Services

MOST_PER_LABEL, MOST_UNCORRECTED = 2000, 200
Photos = tuple[list[Example | None], Callable[[str], bytes]]
"""Each photo's label (None if its camera is unknown), and a function that reads a rendition by its key."""


def train_quality(
    base: Bundle,
    source: "Sequence[str] | Services",
    out: Path,
    limits: ImageLimits,
    options: dict[str, Any],
    restart: bool,
) -> tuple["quality.Trained", Splits]:
    """Fine-tune on the photos under some paths, or on the service's. `options` are fields of the training's `Plan`."""
    if base.manifest.architecture != "mobilenet":
        raise InputError(f"{base.version} is too large to fine-tune: start from fast, or from a bundle made from it")
    source = find_photos(source) if isinstance(source, Sequence) else source
    with _checkpoint_of(out, restart) as checkpoint:
        if isinstance(source, Sequence):
            labels, read = _from_files(source, checkpoint.with_name("renditions"), limits)
        else:
            labels, read = _from_service(source, checkpoint.with_name("labels.json"), resume=checkpoint.exists())
        splits = split(filter(None, labels))
        _describe(splits, labels.count(None))

        from models.training.quality import Feed, Plan, Trainer

        def picture(key: str) -> Image.Image | None:
            try:
                return decode(read(key)).image
            except InputError:  # Deleted from the service since training began.
                return None

        with progress() as bar:
            task = bar.add_task("Training")

            def report(stage: str, done: int, total: int) -> None:
                bar.update(task, description=stage, completed=done, total=total)

            plan = Plan(**options)
            trainer = Trainer(base, splits, plan, Feed(picture, in_parallel, report), checkpoint)
            note(f"Resuming at step {trainer.step:,}." if trainer.resume() else f"Training on the {trainer.device}.")
            for epoch, auc in trainer.train():
                note(f"Epoch {epoch} of {plan.epochs}: AUC {auc:.3f} on the validation split.")
            return trainer.finish(out), splits


@contextmanager
def _checkpoint_of(out: Path, restart: bool) -> Iterator[Path]:
    """The checkpoint's path, in a locked folder beside `out`. The folder stays only while there is a run to resume."""
    work = Path(f"{out.resolve()}.training")
    work.mkdir(mode=0o700, parents=True, exist_ok=True)
    checkpoint = work / "checkpoint.pt"
    lock = FileLock(work / "lock", timeout=0)
    try:
        held = lock.acquire()
    except Timeout:
        raise InputError(f"another run is training {out}") from None
    with held:
        try:
            if restart:
                checkpoint.unlink(missing_ok=True)
            yield checkpoint
        finally:
            if not checkpoint.exists():
                shutil.rmtree(work / "renditions", ignore_errors=True)
                with suppress(OSError):
                    for name in "labels.json", "lock":
                        (work / name).unlink(missing_ok=True)
                    work.rmdir()


def _from_files(files: Sequence[str], renditions: Path, limits: ImageLimits) -> Photos:
    """Each photo is decoded once, and the epochs read its rendition."""
    renditions.mkdir(exist_ok=True)

    def label(file: str) -> Example | None:
        try:
            data = read_file(file, limits)
            facts, image = read_photo(data, limits)
        except Rejected as error:
            note(f"Left out {file}: {error.reason}")
            return None
        # Named by content, so that a file's copies count once and a moved folder still resumes.
        if example := label_by_camera(hashlib.sha256(data).hexdigest(), facts):
            (renditions / example.key).write_bytes(encode_rendition(image))
        return example

    return list(map_files(label, files)), lambda key: read_file(renditions / key)


def _from_service(services: "Services", saved: Path, resume: bool) -> Photos:
    """Uploads go on during training, so a resumed run takes the photos that it began with."""
    labels = TypeAdapter(list[Example | None])
    if not (resume and saved.exists()):
        photos = unique_everseen(
            (one for page in services.photos.scan() for one in page if one.ready), lambda one: one.id
        )
        found = [label_by_camera(photo.rendition, photo.facts, photo.upload.user) for photo in photos if photo.facts]
        saved.write_bytes(labels.dump_json(found))
    return labels.validate_json(saved.read_bytes()), services.blobs.get


def _describe(splits: Splits, left_out: int) -> None:
    for name in "training", "validation", "test":
        counts = Counter(example.good for example in getattr(splits, name))
        note(f"{name.capitalize()}: {counts[True]:,} DSLR or mirrorless, {counts[False]:,} phone or compact.")
    if left_out:
        note(f"Left out {left_out:,} that are unreadable or name no known camera.")
    if splits.unit != UNITS[0]:
        note(f"There are too few photographers to keep them apart. Split by {splits.unit}, so the figures flatter.")


def train_categories(
    base: Bundle, source: "Path | Services", out: Path, limits: ImageLimits
) -> tuple["categories.Trained", Counter[str]]:
    """Learn a label for each subfolder, or the service's corrections. Also gives the number of photos of each."""
    from models.training.categories import LEAST_PER_LABEL, CategoryTrainer

    labelled = _labelled(source) if isinstance(source, Path) else _corrected(source, LEAST_PER_LABEL)
    trainer = CategoryTrainer(base)

    def features(file: str) -> Any:
        try:
            data = read_file(file, limits) if isinstance(source, Path) else source.blobs.get(file)
            return trainer.features(decode(data, limits).image)
        except InputError as error:
            note(f"Left out {file}: {error}")
            return None

    rows = map_files(features, labelled)
    read = [(row, label) for row, label in zip(rows, labelled.values(), strict=True) if row is not None]
    counts = Counter(label for _, label in read)
    if scarce := sorted(label for label in set(labelled.values()) if counts[label] < LEAST_PER_LABEL):
        raise InputError(f"each label needs at least {LEAST_PER_LABEL} readable photos, unlike {', '.join(scarce)}")
    return trainer.train(np.stack([row for row, _ in read]), [label for _, label in read], out), counts


def _corrected(services: "Services", least: int) -> dict[str, str]:
    """The category of each rendition that a person has corrected, and of some that the model is sure of."""
    model, labelled = services.models.ranking().active.version, {}
    corrected, sure = Counter[str](), Counter[str]()
    for photo in flatten(services.photos.scan()):
        if judgement := photo.judgement(model):
            by_person = photo.correction("category") or photo.correction("subject")
            counts, most = (corrected, MOST_PER_LABEL) if by_person else (sure, MOST_UNCORRECTED)
            if judgement.category_probability >= 0.9 and counts[judgement.category] < most:
                counts[judgement.category] += 1
                labelled[photo.rendition] = judgement.category
    kept = {label for label, count in (corrected + sure).items() if count >= least}
    if len(kept) < 2 or not kept & corrected.keys():
        raise InputError(f"This needs corrected photos, and two categories with at least {least} photos each.")
    note(f"Learning from {corrected.total():,} corrections. The categories are {', '.join(sorted(kept))}.")
    return {key: label for key, label in labelled.items() if label in kept}


def _labelled(folder: Path) -> dict[str, str]:
    """Each photo's label: the name of its subfolder, in lower case."""
    files = defaultdict(list)
    for file in find_photos([folder]):
        name, *inside = Path(os.path.relpath(file, folder)).parts
        if inside:
            files[unicodedata.normalize("NFC", name).lower()].append(file)
        else:
            note(f"Left out {file}: it is in no label's folder")
    if not 2 <= len(files) <= MAX_LABELS:
        raise InputError(f"{folder} needs 2 to {MAX_LABELS} subfolders with photos, one a label, and has {len(files)}")
    labelled: dict[str, str] = {}
    for label, found in files.items():
        try:
            TypeAdapter(Label).validate_python(label)
        except ValidationError:
            raise InputError(
                f"rename the folder {label!r}: a label has up to 40 letters, digits, spaces and the signs _ - & '"
            ) from None
        if len(found) > MOST_PER_LABEL:
            note(f"Using {MOST_PER_LABEL:,} of the {len(found):,} photos of {label}.")
            found = random.Random(0).sample(found, MOST_PER_LABEL)
        labelled |= dict.fromkeys(found, label)
    return labelled
