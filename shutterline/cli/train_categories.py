"""`shutterline train categories`: a site's own categories, from a folder of photos for each."""

import os
import random
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import click
import numpy as np
from pydantic import TypeAdapter, ValidationError

from models.bundle import check_vacant, load_bundle, needs_extra
from models.manifest import MAX_LABELS, Label
from processors.errors import InputError
from processors.images.decode import decode
from processors.images.headers import Rejected
from shutterline.cli.options import json_option, model_option
from shutterline.offline.files import find_photos, in_parallel, read_file
from shutterline.output import note, print_json, print_table, progress
from shutterline.settings import load_settings

MOST_PER_LABEL = 2000


@click.command("categories")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder for the bundle.")
@model_option
@json_option
def command(folder: Path, out: Path, model: str | None, as_json: bool) -> None:
    """Learn your own categories. Each subfolder of FOLDER is a label. Scores and the embedding do not change."""
    needs_extra("train", "onnx", "sklearn")
    check_vacant(out)
    settings = load_settings(model=model)
    base, labelled = load_bundle(settings.model), _labelled(folder)

    from models.training.categories import LEAST_PER_LABEL, CategoryTrainer

    trainer = CategoryTrainer(base)

    def features(file: str) -> Any:
        try:
            return trainer.features(decode(read_file(file, settings.images), settings.images).image)
        except Rejected as error:
            note(f"Left out {file}: {error.reason}")
            return None

    with progress() as bar:
        rows = bar.track(in_parallel(features, labelled), len(labelled), description="Reading photos")
        read = [(row, label) for row, label in zip(rows, labelled.values(), strict=True) if row is not None]
    counts = Counter(label for _, label in read)
    if scarce := sorted(label for label in set(labelled.values()) if counts[label] < LEAST_PER_LABEL):
        raise InputError(f"each label needs at least {LEAST_PER_LABEL} readable photos, unlike {', '.join(scarce)}")
    trained = trainer.train(np.stack([row for row, _ in read]), [label for _, label in read], out)

    results = [(label, counts[label], recall) for label, recall in trained.recall.items()]
    if as_json:
        for label, photos, recall in results:
            print_json({"model": trained.bundle.version, "label": label, "photos": photos, "recall": recall})
    else:
        print_table(["Label", "Photos", "Share right"], results, "In cross-validation")
    note(f"Wrote {trained.bundle.version} to {out}.")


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
