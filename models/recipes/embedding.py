"""The embedding of `fast`: a linear map of frozen features, fitted in closed form.

Directions in which copies of one photo differ are shrunk, and those in which photos differ are partly equalised.
"""

import numpy as np
import torch
from scipy.linalg import eigh

from models.recipes.cache import Array
from models.recipes.frozen import Features
from models.recipes.sources import file_of
from models.training.network import EMBEDDING, Heads

LAYER_WEIGHTS = np.r_[np.full(672, 0.5), np.ones(960)].astype(np.float32)
POWER = 0.7  # 1 whitens fully, which finds the same building best but the same kind of thing worse.


def fit_embedding(heads: Heads, features: Features, files: list[str]) -> None:
    def rows(names: list[str]) -> Array:
        inputs = features.run(lambda frozen: heads.embedded(frozen, heads.standardise(frozen.pooled)), names)
        return np.asarray(inputs.numpy() * LAYER_WEIGHTS)

    photos, row = rows(files), {file: at for at, file in enumerate(files)}
    copies = [name for name in features.row if "#" in name and file_of(name) in row]
    copies = [name for name in copies if not name.endswith(("noisy", "over_compressed", "caption"))]
    changes = rows(copies) - photos[[row[file_of(name)] for name in copies]]
    within = (changes.T @ changes).astype(np.float64)
    size = len(within)
    within = within * size / np.trace(within) + np.eye(size)
    spreads, directions = eigh(np.cov(photos.T), within, subset_by_index=(size - EMBEDDING, size - 1))
    weight = (directions / spreads ** (POWER / 2)).T[::-1]
    heads.embedding.weight.data = torch.tensor(weight * LAYER_WEIGHTS, dtype=torch.float32)
    heads.embedding.bias.data = torch.tensor(-weight @ photos.mean(0), dtype=torch.float32)
