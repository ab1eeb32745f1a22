"""From pairs to a new bundle whose embedding tells their products apart."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.bundle import Bundle, derive_bundle
from models.evaluation.pairs import ImageRef, Pair, catalogue
from models.evaluation.recall import Recall, rank_products
from models.training.embedding.features import Backbone
from models.training.embedding.metric import Examples, Metric, Recipe, fit
from processors.search.graph import Vectors, unit

VIEWS, MOST_ICONIC_VIEWS = 3, 16
SAME_PRODUCT = 0.5
"""From which share of the way between other products and copies two photos probably show one product."""
Views = NDArray[np.float16]
Mapper = Callable[[Callable[[ImageRef], Views], Sequence[ImageRef]], Iterable[Views]]
"""Like `map`. The command line passes one that uses every core and shows progress."""


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    before: Recall | None
    after: Recall | None


def hold_out(pairs: Sequence[Pair], share: float) -> tuple[list[Pair], list[Pair]]:
    """Pairs to train on, and pairs to check with. The boxes of one photo stay on one side."""
    files = sorted({pair.scene.file for pair in pairs})
    held = {files[at] for at in np.random.default_rng(0).permutation(len(files))[: int(share * len(files))]}
    return [p for p in pairs if p.scene.file not in held], [p for p in pairs if p.scene.file in held]


def extract_views(
    backbone: Backbone, refs: Sequence[ImageRef], count: int, iconic: bool, mapper: Mapper = map
) -> Views:
    """Every view of every picture, in a temporary file: they may not fit in memory."""
    with TemporaryFile() as file:
        for views in mapper(lambda ref: backbone.views(ref, count, iconic), refs):
            file.write(views.tobytes())
        file.flush()
        return np.memmap(file, np.float16, "r").reshape(len(refs), count, -1)


def examples_of(pairs: Sequence[Pair], scenes: Views, refs: Sequence[ImageRef], iconics: Views, size: int) -> Examples:
    def numbered(names: Sequence[Any], known: Iterable[Any]) -> NDArray[np.int64]:
        numbers = {name: number for number, name in enumerate(known)}
        return np.array([numbers.get(name, -1) for name in names])

    products, categories = [pair.product for pair in pairs], [pair.category for pair in pairs]
    return Examples(
        scenes,
        iconics,
        iconic_of=numbered([pair.iconic for pair in pairs], refs),
        products=numbered(products, dict.fromkeys(products)),
        categories=numbered(categories, dict.fromkeys(filter(None, categories))),
        embedding_size=size,
    )


def train_embedding(
    base: Bundle,
    pairs: Sequence[Pair],
    checks: Sequence[Pair],
    folder: Path,
    recipe: Recipe,
    views: int = VIEWS,
    mapper: Mapper = map,
    advance: Callable[[], None] = lambda: None,
) -> Trained:
    """Train on `pairs`, and measure recall on `checks` among the products of both."""
    backbone, size = Backbone(base), base.manifest.embedding_size
    refs, products = zip(*catalogue([*pairs, *checks]), strict=True)
    # An iconic picture is in many pairs, so it can afford more variations.
    iconic_views = max(views, min(views * len(pairs) // len(refs), MOST_ICONIC_VIEWS))
    iconics = extract_views(backbone, refs, iconic_views, True, mapper)
    checked = extract_views(backbone, [pair.scene for pair in checks], 1, False, mapper)[:, 0] if checks else None
    scenes = extract_views(backbone, [pair.scene for pair in pairs], views, False, mapper)
    examples = examples_of(pairs, scenes, refs, iconics, size)
    metric = fit(examples, recipe, advance)

    def old(rows: Views) -> Vectors:
        return unit(np.array(rows[:, :size], np.float32))

    def recall(embed: Callable[[Views], Vectors]) -> Recall | None:
        if checked is None:
            return None
        return rank_products(embed(checked), [pair.product for pair in checks], embed(iconics[:, 0]), products)

    changes = _thresholds(base, examples, metric, old) | {"text_tower": False}
    description = f"{base.version}, with an embedding trained on {len(pairs):,} pairs."
    bundle = derive_bundle(base, folder, backbone.with_layer(*metric.layer()), description=description, **changes)
    return Trained(bundle, recall(old), recall(metric.embed))


def _thresholds(base: Bundle, examples: Examples, metric: Metric, old: Callable[[Views], Vectors]) -> dict[str, Any]:
    """The new manifest's two similarities. Training draws a product's photos together, so they are set again."""
    sample = np.argsort(examples.products, kind="stable")[:3000]
    rows, products = examples.scenes[sample, 0], examples.products[sample]
    each_pair = np.triu_indices(len(sample), 1)
    before, after = ((vectors @ vectors.T)[each_pair] for vectors in (old(rows), metric.embed(rows)))
    duplicate = base.manifest.duplicate_similarity
    if len(distinct := after[before < duplicate]):
        # As few pairs count as near-duplicates as did before.
        duplicate = max(duplicate, min(float(np.sort(after)[len(distinct) - 1]), 0.995))
    others = after[(products[:, None] != products)[each_pair]]
    unrelated = max(float(others.mean()), 0) if len(others) else 0
    subject = unrelated + (1 - unrelated) * SAME_PRODUCT
    return {"duplicate_similarity": round(duplicate, 4), "subject_similarity": round(subject, 4)}
