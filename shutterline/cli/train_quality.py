"""`shutterline train quality`: learn a site's own quality, with the camera standing in for a label."""

import hashlib
import os
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from filelock import FileLock, Timeout
from PIL import Image
from pydantic import TypeAdapter

from models.bundle import check_vacant, load_bundle, needs_extra
from models.training.examples import UNITS, Example, Splits, label_by_camera, split
from processors.errors import InputError
from processors.images.decode import decode, encode_rendition
from processors.images.facts import read_photo
from processors.images.headers import Rejected
from processors.settings import ImageLimits
from shutterline.cli.options import json_option, model_option
from shutterline.offline.files import find_photos, in_parallel, read_file
from shutterline.output import note, print_json, print_table, progress
from shutterline.settings import load_settings

if TYPE_CHECKING:
    from models.training.quality import Trained

Photos = tuple[list[Example | None], Callable[[str], bytes]]
"""A label for each photo whose camera is known, and what reads its rendition."""


@click.command("quality")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path())
@click.option("--stored", is_flag=True, help="Train on the service's stored renditions instead of on files.")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder for the bundle.")
@model_option
@click.option("--epochs", type=click.IntRange(1, 1000), help="Passes over the photos (4).")
@click.option("--batch", type=click.IntRange(2, 4096), help="Photos a step (32).")
@click.option("--share", type=click.FloatRange(0, 1), help="The new head's share in quality (0.5).")
@click.option("--seed", type=click.IntRange(0), help="Of the order and the variations of the photos (0).")
@click.option("--restart", is_flag=True, help="Discard an interrupted run instead of resuming it.")
@json_option
def command(
    paths: tuple[str, ...], stored: bool, out: Path, model: str | None, restart: bool, as_json: bool, **given: Any
) -> None:
    """Fine-tune quality, with no labelling: photos from a DSLR or mirrorless camera count as the good ones.

    Photos whose EXIF names no known camera are left out. Run the same command again to resume.
    """
    if bool(paths) == stored:
        raise click.UsageError("Give folders of photos, or --stored.")
    needs_extra("train", "torch", "timm", "onnx", "sklearn")
    check_vacant(out)
    settings = load_settings(model=model)
    base = load_bundle(settings.model)
    if base.manifest.architecture != "mobilenet":
        raise InputError(f"{base.version} is too large to fine-tune: start from fast, or from a bundle made from it")
    files = find_photos(paths) if paths else []
    work = Path(f"{out.resolve()}.training")
    work.mkdir(mode=0o700, parents=True, exist_ok=True)
    checkpoint = work / "checkpoint.pt"

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(work / "lock", timeout=0))
        except Timeout:
            raise InputError(f"another run is training {out}") from None
        stack.callback(_tidy, checkpoint)
        if restart:
            checkpoint.unlink(missing_ok=True)
        if stored:
            labels, read = _from_service(stack, work / "labels.json", resume=checkpoint.exists())
        else:
            labels, read = _from_files(files, work / "renditions", settings.images)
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

            plan = Plan(**{name: value for name, value in given.items() if value is not None})
            trainer = Trainer(base, splits, plan, Feed(picture, in_parallel, report), checkpoint)
            note(f"Resuming at step {trainer.step:,}." if trainer.resume() else f"Training on the {trainer.device}.")
            for epoch, auc in trainer.train():
                note(f"Epoch {epoch} of {plan.epochs}: AUC {auc:.3f} on the validation split.")
            trained = trainer.finish(out)
    _print_result(trained, splits, out, as_json)


def _tidy(checkpoint: Path) -> None:
    """Unless there is a run to resume, remove what training put beside the checkpoint."""
    if checkpoint.exists():
        return
    work = checkpoint.parent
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

    with progress() as bar:
        labels = list(bar.track(in_parallel(label, files), len(files), description="Reading photos"))
    return labels, lambda key: read_file(renditions / key)


def _from_service(stack: ExitStack, saved: Path, resume: bool) -> Photos:
    """Uploads go on during training, so a resumed run takes the photos that it began with."""
    from shutterline.cli.connect import connected
    from streams.renditions import stored_renditions

    services = stack.enter_context(connected())
    labels = TypeAdapter(list[Example | None])
    if not (resume and saved.exists()):
        photos = stored_renditions(services)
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


def _print_result(trained: "Trained", splits: Splits, out: Path, as_json: bool) -> None:
    from models.evaluation.statistics import auc, estimate

    before, after = (estimate(auc, scores, trained.test_labels) for scores in (trained.before, trained.after))
    if as_json:
        about = {"model": trained.bundle.version, "folder": os.fspath(out), "epoch": trained.epoch}
        sizes = {name: len(getattr(splits, name)) for name in ("training", "validation", "test")}
        print_json(
            about | sizes | {"split_by": splits.unit, "before": before.model_dump(), "after": after.model_dump()}
        )
    else:
        rows = [("Before", before), (f"After epoch {trained.epoch}", after)]
        print_table(["Quality", "AUC (95% interval)"], rows, "Camera class on the test split")
    note(f"Wrote {trained.bundle.version} to {out}. Compare it with `shutterline evaluate` before you rescore.")
