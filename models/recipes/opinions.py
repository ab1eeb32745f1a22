"""The heads of `accurate`, fitted to the teacher's features. Their outputs are also what `fast` learns."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, Ridge

from models.recipes import prompts
from models.recipes.sources import HELD_OUT, SOURCES, source_of, spoiled, validation
from processors.judgement import CATEGORIES

Array = NDArray[Any]
EMBEDDING = 768
LOGIT_SCALE = 117.33  # SigLIP's own.
RIDGE = 6000
SPOILED_GAP = 1.5  # In standard deviations of BIQ2021's opinion scores.


def camera_labels(corpus: Path) -> dict[str, bool]:
    """Whether a DSLR or a mirrorless camera took each photo of the training split."""
    with (corpus / "camera-class" / "labels.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    return {f"camera-class/{row['file']}": row["camera_class"] != "phone" for row in rows}


def _technical(features: Mapping[str, Array], opinions: Mapping[str, float], spread: Array) -> Array:
    """Ridge regression on people's scores, and on the difference that spoiling a photo makes."""
    rated = [name for name in opinions if name in features and not validation(name)]
    rows = np.stack([features[name] for name in rated]).astype(np.float32)
    scores = np.array([opinions[name] for name in rated])
    gaps = [
        features[name] - features[spoiled(name)]
        for name in features
        if spoiled(name) in features and not validation(name)
    ]
    rows = np.vstack([rows - rows.mean(0), *gaps]) / spread
    targets = np.r_[(scores - scores.mean()) / scores.std(), np.full(len(gaps), SPOILED_GAP)]
    weights: Array = Ridge(RIDGE, fit_intercept=False).fit(rows, targets.astype(np.float32)).coef_ / spread
    return weights


def _logistic(features: Mapping[str, Array], labels: Mapping[str, bool], strength: float) -> tuple[Array, float]:
    names = [name for name in labels if name in features and not validation(name)]
    rows = np.stack([features[name][:EMBEDDING] for name in names]).astype(np.float32)
    fit = LogisticRegression(C=strength, class_weight="balanced", max_iter=500).fit(rows, [labels[n] for n in names])
    return fit.coef_[0], float(fit.intercept_[0])


def fit_heads(
    corpus: Path, features: Mapping[str, Array], texts: Mapping[str, Array], opinions: Mapping[str, float]
) -> dict[str, Array]:
    """The weights of `AccurateHeads`. The three quality scores have mean 0 and spread 1 over the training photos."""
    features = {name: row for name, row in features.items() if source_of(name) != HELD_OUT}
    is_logo = {name: SOURCES[source_of(name)].logo for name in features}
    photos = np.stack([row for name, row in features.items() if "#" not in name and not is_logo[name]], dtype="f4")
    weight = np.zeros((4, photos.shape[1]), np.float32)
    weight[0] = _technical(features, opinions, photos.std(0) + 1e-4)
    for better, worse in prompts.APPEAL:
        direction = texts[better] - texts[worse]
        weight[1, :EMBEDDING] += direction / (photos[:, :EMBEDDING] @ direction).std()
    weight[2, :EMBEDDING], _ = _logistic(features, camera_labels(corpus), 3)
    weight[:3] /= (photos @ weight[:3].T).std(0)[:, None]
    bias = -weight @ photos.mean(0)
    weight[3, :EMBEDDING], bias[3] = _logistic(features, is_logo, 30)

    owners = [(label, text) for label in CATEGORIES for text in prompts.CATEGORY[label]]
    heads = {
        "scores.weight": weight,
        "scores.bias": bias,
        "prompts.weight": LOGIT_SCALE * np.stack([texts[text] for _, text in owners]),
        "prompts.bias": np.zeros(len(owners)),
        "categories.weight": np.array([[owner == label for owner, _ in owners] for label in CATEGORIES]),
        "categories.bias": np.full(len(CATEGORIES), 1e-7),  # Keeps the logarithm finite.
    }
    return {name: values.astype(np.float32) for name, values in heads.items()}
