"""`train embedding` on GroceryStoreDataset: recall from an in-store photo to its product's iconic picture.

python -m benchmarks.products DATASET [--split test] [--model M]

DATASET is the `dataset` folder of github.com/marcusklasson/GroceryStoreDataset (Klasson, Zhang and Kjellström).
"""

import csv
import time
from collections.abc import Callable, Collection
from itertools import compress
from pathlib import Path
from typing import Any

import click
import numpy as np

from models.bundle import load_bundle
from models.evaluation.pairs import ImageRef, Pair, catalogue
from models.evaluation.recall import rank_products
from models.training.embedding.features import Backbone
from models.training.embedding.metric import Recipe, fit, steps_for
from models.training.embedding.train import MOST_ICONIC_VIEWS, VIEWS, Views, examples_of, extract_views
from processors.search.graph import Vectors, unit


def read_split(dataset: Path, split: str) -> list[Pair]:
    with (dataset / "classes.csv").open() as classes, (dataset / f"{split}.txt").open() as photos:
        products = {row[1]: [*row[:4], row[4][1:]] for row in csv.reader(classes)}
        rows = [(file, products[number]) for file, number, _ in csv.reader(photos, skipinitialspace=True)]
    return [
        Pair(scene=ImageRef(file=dataset / file), iconic=ImageRef(file=dataset / iconic), product=name, category=kind)
        for file, (name, _, kind, _, iconic) in rows
    ]


@click.command()
@click.argument("dataset", type=click.Path(exists=True, path_type=Path))
@click.option("--split", type=click.Choice(["val", "test"]), default="test")
@click.option("--model", default="fast")
def main(dataset: Path, split: str, model: str) -> None:
    pairs, checks = read_split(dataset, "train"), read_split(dataset, split)
    backbone = Backbone(load_bundle(model))
    size = backbone.bundle.manifest.embedding_size
    refs, products = zip(*catalogue(pairs), strict=True)
    # The steps of `train embedding`, but with the pictures read once for all three runs.
    iconics = extract_views(backbone, refs, MOST_ICONIC_VIEWS, True)
    scenes = extract_views(backbone, [pair.scene for pair in pairs], VIEWS, False)
    checked = extract_views(backbone, [pair.scene for pair in checks], 1, False)[:, 0]
    print(f"{backbone.bundle.version}: {time.process_time():.0f} s of CPU to read the pictures")

    def report(name: str, embed: Callable[[Views], Vectors], among: Collection[str]) -> None:
        chosen = [pair.product in among for pair in checks]
        wanted = [pair.product for pair in compress(checks, chosen)]
        recall = rank_products(embed(checked[chosen]), wanted, embed(iconics[:, 0]), products)
        print(f"{name}: {recall.at(1):.3f} at 1, {recall.at(5):.3f} at 5, on {len(wanted):,} photos", flush=True)

    def trained(loss: Any, without: Collection[str] = ()) -> Callable[[Views], Vectors]:
        kept = [pair.product not in without for pair in pairs]
        examples = examples_of(list(compress(pairs, kept)), scenes[kept], refs, iconics, size)
        return fit(examples, Recipe(loss=loss, steps=steps_for(sum(kept)))).embed

    def untrained(rows: Views) -> Vectors:
        return unit(np.array(rows[:, :size], np.float32))

    left_out = products[2::4]
    report("Untrained", untrained, products)
    report("In-batch loss", trained("in-batch"), products)
    report("Contrastive loss", trained("contrastive"), products)
    report(f"{len(left_out)} products, untrained", untrained, left_out)
    report("The same, after training on the others", trained("in-batch", left_out), left_out)


if __name__ == "__main__":
    main()
