"""Training the map of attention on eye fixations: of objects and people in OSIE, and of places in another set."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from models.recipes.cache import Array
from models.recipes.sources import OSIE, SCENERY
from models.training.content import AttentionHead
from processors.attention import GRID

TRAINED = {OSIE: 600, SCENERY: 300}  # The first of each source's photos. The rest are only reported on.


def fixations(corpus: Path, trained: bool) -> dict[str, Array]:
    """For each photo, rows of x and y from 0 to 1."""
    osie, scenery = (loadmat(corpus / name / "fixations.mat", simplify_cells=True)["fixations"] for name in TRAINED)
    pixels = {
        OSIE: [np.vstack([np.c_[one["fix_x"], one["fix_y"]] for one in photo["subjects"]]) for photo in osie],
        SCENERY: [np.vstack([rows for rows in viewers if rows.size])[:, [1, 0]] for viewers in scenery],
    }
    return {
        f"{name}/{file.name}": points / Image.open(file).size
        for name, count in TRAINED.items()
        for at, (file, points) in enumerate(zip(sorted((corpus / name).glob("*.jpg")), pixels[name], strict=True))
        if (at < count) == trained
    }


def train_attention(head: AttentionHead, maps: Tensor, looks: list[Array], steps: int = 1000) -> None:
    torch.manual_seed(0)
    counts = np.stack([np.histogram2d(points[:, 1], points[:, 0], GRID, [(0, 1)] * 2)[0] for points in looks])
    targets = torch.tensor(gaussian_filter(counts / counts.sum((1, 2), keepdims=True), (0, 0.5, 0.5))).float()
    optimiser = torch.optim.AdamW(head.requires_grad_().parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, steps)
    for step, batch in enumerate(torch.randint(len(maps), (steps, 16))):
        seen, wanted = (each[batch].flip(-1) if step % 2 else each[batch] for each in (maps, targets))
        optimiser.zero_grad()
        nn.functional.cross_entropy(head(nn.functional.dropout2d(seen, 0.2)), wanted.flatten(1)).backward()
        optimiser.step()
        schedule.step()
