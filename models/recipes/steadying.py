"""Keep the scores still when a small photo is saved again.

Ranking photos above over-compressed copies makes the heads notice ordinary compression too.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from models.recipes.frozen import trunk_session
from models.recipes.sources import seed_of
from models.recipes.views import picture, pixels
from models.training.network import Frozen, Heads
from models.training.spoil import resaved

STIFFNESS = 1  # More makes dishes rank worse.


@torch.no_grad()
def saved_again(heads: Heads, corpus: Path, files: Sequence[str]) -> Tensor:
    """For each photo, the hidden layer of a small copy, and of that copy saved again."""
    session, rows = trunk_session(), []
    for file in files:
        rng = np.random.default_rng(seed_of(file))
        small = ImageOps.cover(picture(corpus, file), (int(rng.integers(240, 300)),) * 2, Image.Resampling.LANCZOS)
        small = resaved(small, int(rng.integers(85, 98)))
        batch = np.stack([pixels(small), pixels(resaved(small, int(rng.integers(60, 86))))])
        frozen = Frozen(*map(torch.from_numpy, session.run(None, {"image": batch})))
        rows.append(heads.hidden(frozen, heads.standardise(frozen.pooled)))
    return torch.stack(rows)


@torch.no_grad()
def steady_scores(heads: Heads, hidden: Tensor, stiffness: float = STIFFNESS) -> None:
    """Least squares: stay near the old quality scores, and give both copies the same."""
    first, second = hidden.double().unbind(1)
    centre, change = first.mean(0), second - first
    spread = (first - centre).T @ (first - centre)
    spread += 0.02 * spread.diagonal().mean() * torch.eye(len(spread))
    old = heads.scores.weight[:3].double()
    new = torch.linalg.solve(spread + stiffness * change.T @ change, spread @ old.T).T
    heads.scores.bias[:3] += ((old - new) @ centre).float()
    heads.scores.weight[:3] = new.float()
