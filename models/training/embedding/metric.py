"""Learning the metric (Bell and Bala, 2015): scenes and iconic pictures pass through the same weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from more_itertools import sliced
from numpy.typing import NDArray
from torch import Tensor, nn

from processors.record import Record

BATCH = 128
TEMPERATURE = 0.07
DROPOUT = 0.3
CONTRASTIVE_WEIGHT = 10
"""Brings that loss to the size of the other, so that the remaining weights suit both."""


class Recipe(Record):
    loss: Literal["in-batch", "contrastive"] = "in-batch"
    margin: float = 1.0
    """For the contrastive loss: the distance, between unit vectors, past which other products are left alone."""
    category_weight: float = 0.0
    keep: float = 2.0
    """The weight of staying near the old embedding, which is what serves photos unlike the training pairs."""
    steps: int = 300
    learning_rate: float = 3e-3
    seed: int = 0


@dataclass(frozen=True)
class Examples:
    """Views are shaped [picture, view, number]: the old embedding, then the features."""

    scenes: NDArray[np.float16]
    iconics: NDArray[np.float16]
    iconic_of: NDArray[np.int64]
    """This and the next two have an entry for each scene."""
    products: NDArray[np.int64]
    categories: NDArray[np.int64]
    """-1 where there is none."""
    embedding_size: int


class Metric(nn.Module):
    """The old embedding plus a linear function of the features, which starts at zero."""

    centre: Tensor
    scale: Tensor

    def __init__(self, sample: Tensor, size: int) -> None:
        super().__init__()
        base, features = sample[:, :size], sample[:, size:]
        self.size, self.length = size, float(base.norm(dim=1).mean())
        spread = features.std(0)
        self.register_buffer("centre", features.mean(0))
        self.register_buffer("scale", 1 / ((spread + 0.2 * spread.median() + 1e-6) * len(spread) ** 0.5))
        self.change = nn.Linear(len(spread), size)
        nn.init.zeros_(self.change.weight)
        nn.init.zeros_(self.change.bias)

    def forward(self, rows: Tensor) -> Tensor:
        standard = (rows[:, self.size :] - self.centre) * self.scale
        if self.training:
            # One mask for the whole batch: drawing one for each row would cost more than the layer.
            standard = standard * nn.functional.dropout(torch.ones_like(self.centre), DROPOUT)
        return nn.functional.normalize(rows[:, : self.size] / self.length + self.change(standard))

    def embed(self, rows: NDArray[np.float16]) -> NDArray[np.float32]:
        with torch.no_grad():
            parts = [self(torch.from_numpy(np.array(some)).float()) for some in sliced(rows, 1024)]
        return torch.cat(parts).numpy()

    def layer(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The weight and bias that give the same direction from raw features and the unscaled embedding."""
        weight = self.change.weight.detach() * self.scale * self.length
        return weight.numpy(), (self.change.bias.detach() * self.length - weight @ self.centre).numpy()


def contrastive_loss(scenes: Tensor, iconics: Tensor, same: Tensor, margin: float) -> Tensor:
    """Pull pairs together and push other products out to the margin. Those already past it don't dilute the rest."""
    squared = (2 - 2 * scenes @ iconics.T).clamp(min=1e-6)
    inside = (margin - squared.sqrt()).relu()[~same]
    return squared[same].mean() + inside.square().sum() / (inside > 0).sum().clamp(min=1)


def in_batch_loss(scenes: Tensor, iconics: Tensor, same: Tensor) -> Tensor:
    """InfoNCE both ways. A product may be in a batch several times, and is never its own negative."""
    logits = scenes @ iconics.T / TEMPERATURE
    ways = [-((logits.log_softmax(axis) * same).sum(axis) / same.sum(axis)).mean() for axis in (0, 1)]
    return (ways[0] + ways[1]) / 2


def fit(examples: Examples, recipe: Recipe, advance: Callable[[], None] = lambda: None) -> Metric:
    torch.manual_seed(recipe.seed)
    rng, count, size = np.random.default_rng(recipe.seed), len(examples.scenes), examples.embedding_size

    def draw(chosen: NDArray[np.int64]) -> Tensor:
        sides = (examples.scenes, chosen), (examples.iconics, examples.iconic_of[chosen])
        rows = [views[which, rng.integers(views.shape[1], size=len(which))] for views, which in sides]
        return torch.from_numpy(np.concatenate(rows)).float()

    metric = Metric(draw(rng.integers(count, size=1000)), size)
    classifier = nn.Linear(size, max(int(examples.categories.max()) + 1, 1))
    parameters = [*metric.parameters(), *classifier.parameters()]
    optimiser = torch.optim.AdamW(parameters, recipe.learning_rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, recipe.steps)
    for _ in range(recipe.steps):
        chosen = rng.choice(count, min(BATCH, count), replace=False)
        rows, products = draw(chosen), torch.from_numpy(examples.products[chosen])
        embedded, same = metric(rows), products[:, None] == products
        scenes, iconics = embedded.chunk(2)
        if recipe.loss == "contrastive":
            loss = CONTRASTIVE_WEIGHT * contrastive_loss(scenes, iconics, same, recipe.margin)
        else:
            loss = in_batch_loss(scenes, iconics, same)
        loss = loss + recipe.keep * (1 - nn.functional.cosine_similarity(embedded, rows[:, :size]).mean())
        categories = torch.from_numpy(examples.categories[chosen]).repeat(2)
        if recipe.category_weight and (categories >= 0).any():
            wrong = nn.functional.cross_entropy(classifier(embedded) / TEMPERATURE, categories, ignore_index=-1)
            loss = loss + recipe.category_weight * wrong
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        advance()
    return metric.eval()


def steps_for(pairs: int) -> int:
    """Enough batches to see each pair about sixteen times."""
    return min(max(16 * pairs // BATCH, 100), 20_000)
