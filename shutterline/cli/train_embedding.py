"""`shutterline train embedding`: teach a bundle to match products in scenes to their catalogue pictures."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from models.bundle import check_vacant, load_bundle, needs_extra
from models.evaluation.pairs import Shot, read_pairs
from processors.errors import InputError
from shutterline.cli.options import json_option, model_option
from shutterline.offline.files import in_parallel
from shutterline.output import note, print_json, print_table, progress
from shutterline.settings import load_settings

HELD_OUT = 0.1
RANKS = (1, 5, 10)
_table = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("embedding")
@click.argument("pairs", type=_table)
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder for the bundle.")
@model_option
@click.option("--validation", type=_table, help="Pairs to measure recall on. By default a tenth of PAIRS is set aside.")
@click.option("--loss", type=click.Choice(["in-batch", "contrastive"]), help="in-batch by default.")
@click.option("--margin", type=click.FloatRange(0, 2, min_open=True), help="Of the contrastive loss (1).")
@click.option("--category-weight", type=click.FloatRange(0, 100), help="Of the loss on the category column (0).")
@click.option("--keep", type=click.FloatRange(0, 100), help="How strongly to stay near the old embedding (2).")
@click.option("--views", type=click.IntRange(1, 32), default=3, help="Variations of each scene to learn from (3).")
@click.option("--steps", type=click.IntRange(1, 10**6), help="Batches of 128 pairs. By default, by their number.")
@json_option
def command(
    pairs: Path, out: Path, model: str | None, validation: Path | None, views: int, as_json: bool, **given: Any
) -> None:
    """Learn to match a product in a scene to its catalogue picture. Scores and categories do not change.

    PAIRS is a CSV file with the columns scene and iconic, which name files. Optional columns are x, y, width and
    height (the product's box in the scene, in pixels), product and category.
    """
    needs_extra("train", "torch", "onnx")
    from models.training.embedding.metric import Recipe, steps_for
    from models.training.embedding.train import hold_out, train_embedding

    check_vacant(out)
    base, known = load_bundle(load_settings(model=model).model), read_pairs(pairs)
    training, checks = (known, read_pairs(validation)) if validation else hold_out(known, HELD_OUT)
    if given["category_weight"] and not any(pair.category for pair in training):
        raise InputError(f"--category-weight needs a category column in {pairs}")
    recipe = Recipe(**{"steps": steps_for(len(training))} | {k: v for k, v in given.items() if v is not None})

    with progress() as bar:

        def mapper(work: Callable[[Shot], Any], shots: Sequence[Shot]) -> Iterable[Any]:
            return bar.track(in_parallel(work, shots), len(shots), description="Reading pictures")

        task = bar.add_task("Training", total=recipe.steps)
        trained = train_embedding(base, training, checks, out, recipe, views, mapper, lambda: bar.advance(task))

    recalls = {"before": trained.before, "after": trained.after}
    figures = {when: {f"recall_at_{k}": recall.at(k) for k in RANKS} for when, recall in recalls.items() if recall}
    if as_json:
        print_json({"bundle": str(out), "version": trained.bundle.version, "checked_pairs": len(checks)} | figures)
    elif trained.after:
        title = f"{len(checks):,} pairs left out of training, among {trained.after.products:,} products"
        print_table(["", *(f"Recall at {k}" for k in RANKS)], ([w, *f.values()] for w, f in figures.items()), title)
    if base.manifest.text_tower:
        note("The new embedding no longer lines up with words, so this bundle cannot search the pixels by text.")
    note(f"Wrote {trained.bundle.version}. Use it with --model {out}")
