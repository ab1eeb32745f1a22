"""Train the heads of `fast` on the frozen trunk's features, to say what the teacher says."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, relu

from models.recipes.frozen import load_frozen, load_maps
from models.recipes.opinions import EMBEDDING, Array
from models.recipes.sources import SOURCES, source_of, student_views, validation
from models.training.accurate import AccurateHeads
from models.training.network import HIDDEN, POOLED, Frozen, Heads
from models.training.spoil import SPOILERS
from processors.judgement import CATEGORIES

HINTS = 64  # Principal components of the teacher's embedding. Learning them too teaches what a photo shows.


@dataclass(frozen=True)
class Recipe:
    epochs: int = 8
    batch: int = 128
    parts: int = 4
    """A batch is cut into this many, each for a thread of its own."""
    rate: float = 3e-3
    mix_rate: float = 2e-4
    decay: float = 0.1
    mix_decay: float = 8
    dropout: float = 0.15
    hints: float = 1.0
    twins: float = 2.0
    margins: tuple[float, float, float] = (1.1, 0.7, 0.3)
    """How far each quality score must fall when a photo is spoiled."""


class Views:
    """The trunk's features of every view."""

    def __init__(self, cache: Path) -> None:
        self.names: list[str] = load_frozen(cache, "names").tolist()
        self.row = {name: row for row, name in enumerate(self.names)}
        self.entropy = load_frozen(cache, "entropy")
        middle, late = (load_maps(cache, field, len(self.names)) for field in ("middle", "late"))
        self.features = Frozen(middle, late, torch.from_numpy(load_frozen(cache, "pooled")))

    def take(self, rows: Tensor) -> Frozen:
        middle, late, pooled = (values.index_select(0, rows) for values in self.features)
        return Frozen(middle.permute(0, 3, 1, 2), late.permute(0, 3, 1, 2), pooled)

    @torch.no_grad()
    def run(self, heads: Heads, names: list[str]) -> tuple[Array, ...]:
        rows = torch.tensor([self.row[name] for name in names])
        parts = [heads.eval()(Frozen(*map(Tensor.float, self.take(batch)))) for batch in rows.split(256)]
        return tuple(torch.cat(column).numpy() for column in zip(*parts, strict=True))


@dataclass(frozen=True)
class Lessons:
    """One row a photo. NaN marks what is not known of it."""

    files: list[str]
    scores: Tensor
    categories: Tensor
    hints: Tensor
    logo: Tensor


def make_lessons(
    files: list[str], features: Mapping[str, Array], teacher: AccurateHeads, opinions: Mapping[str, float]
) -> Lessons:
    seen = torch.tensor([file in features for file in files])
    rows = torch.from_numpy(np.stack([features[file] for file in files if file in features])).float()
    scores, categories, hints = (torch.full((len(files), size), torch.nan) for size in (3, len(CATEGORIES), HINTS))
    with torch.no_grad():
        taught, logits = teacher(rows)
    scores[seen], categories[seen] = taught[:, :3], logits.softmax(1)
    components, spreads, _ = torch.pca_lowrank(rows[:, :EMBEDDING], HINTS, niter=4)
    components *= spreads.sqrt()
    hints[seen] = components / components.std()

    # Where people rated a photo, their score counts most. It is put on the scale of the teacher's.
    rated = torch.tensor([opinions.get(file, torch.nan) for file in files])
    both = seen & rated.isfinite()
    slope, offset = np.polyfit(scores[both, 0], rated[both], 1)
    rated = (rated - offset) / slope
    scores[:, 0] = torch.where(both, 0.6 * rated + 0.4 * scores[:, 0], torch.where(seen, scores[:, 0], rated))

    sources = [SOURCES[source_of(file)] for file in files]
    for row, source in enumerate(sources):
        if source.category:
            stated = torch.eye(len(CATEGORIES))[CATEGORIES.index(source.category)]
            categories[row] = 0.7 * stated + 0.3 * categories[row] if seen[row] and not source.logo else stated
    return Lessons(files, scores, categories, hints, torch.tensor([float(source.logo) for source in sources]))


def _squared_error(guess: Tensor, target: Tensor) -> Tensor:
    return ((guess - target.nan_to_num()).square() * target.isfinite()).sum(-2) / target.isfinite().sum(-2).clamp(1)


def _draw(views: Views, files: list[str], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Three views of each photo: itself, its twin and one more; and whether that one is a spoiled copy."""
    chosen = []
    for file in files:
        names = student_views(file)
        if len(names) == 1 or "#ground" in names[1]:
            chosen.append([names[index] for index in rng.integers(len(names), size=3)])
        else:
            chosen.append([*names[:2], names[rng.integers(2, len(names))]])
    rows = torch.tensor([[views.row[name] for name in names] for names in chosen])
    return rows, torch.tensor([names[2].partition("#")[2] in SPOILERS for names in chosen])


def train_heads(views: Views, lessons: Lessons, recipe: Recipe = Recipe()) -> Heads:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    taught = lessons.scores[:, 0].isfinite() | lessons.categories[:, 0].isfinite()
    used = torch.tensor([not validation(file) for file in lessons.files]) & taught
    heads, hint = Heads(len(CATEGORIES)), nn.Linear(HIDDEN, HINTS)
    for side in heads.middle, heads.late:
        nn.init.constant_(
            side.get_parameter("1.weight"), 2
        )  # The side layers are few, and must be heard among the rest.
    photos = [views.row[file] for file, keep in zip(lessons.files, used & (lessons.logo == 0), strict=True) if keep]
    sample = views.features.pooled[photos].float()
    heads.centre, heads.scale = sample.mean(0), 1 / (3 * sample.std(0) + 0.01)
    # Rooms, streets, drinks and menus are rare among the training photos, and common on a listing.
    balance = lessons.categories[used].nanmean(0).pow(-0.7)
    balance /= (balance * lessons.categories[used].nanmean(0)).sum()

    # Thousands of correlated inputs feed `mix`. At the other layers' rate, its units die.
    others = nn.ModuleList([heads.middle, heads.late, heads.scores, heads.categories, hint])
    weights = [heads.mix.weight, heads.mix.bias, *others.parameters()]
    optimiser = torch.optim.AdamW(weights[:1], weight_decay=recipe.mix_decay, fused=True)
    optimiser.add_param_group({"params": weights[1:], "weight_decay": recipe.decay})
    steps = int(used.sum()) // recipe.batch
    rates = [recipe.mix_rate, recipe.rate]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, recipe.epochs * steps, pct_start=0.1)

    def gradients(batch: Tensor) -> tuple[Tensor, ...]:
        frozen = views.take(rows[batch].T.flatten())
        # A photo's views lose the same features, so that the differences between them stay real.
        kept = nn.functional.dropout(torch.ones(len(batch), POOLED), recipe.dropout)
        standard = heads.standardise(frozen.pooled.float()) * kept.repeat(3, 1)
        with torch.autocast("cpu", torch.bfloat16):
            hidden = heads.hidden(frozen, standard)
        hidden = hidden.float().unflatten(0, (3, -1))
        scores, logo = heads.scores(hidden).split([3, 1], -1)
        # An already ruined photo may not get worse: darkening mends an overexposed one.
        spoilable = spoiled[batch] & (lessons.scores[batch, 0].nan_to_num() > -1.5)
        shortfall = relu(torch.tensor(recipe.margins) - (scores[:2] - scores[2])) * spoilable[:, None]
        wanted = (lessons.categories[batch].nan_to_num() * balance).repeat(3, 1)
        loss = (
            _squared_error(scores[:2], lessons.scores[batch]).mean(0) @ torch.tensor([1.5, 1.5, 0.2])
            + recipe.twins * (scores[0] - scores[1]).square().mean(0).sum()
            + shortfall.mean((0, 1)).sum()
            + recipe.hints * _squared_error(hint(hidden[:2]), lessons.hints[batch]).mean()
            + 0.7 * cross_entropy(heads.categories(hidden).flatten(0, 1), wanted)
            + 2 * binary_cross_entropy_with_logits(logo[..., 0], lessons.logo[batch].expand(3, -1))
        )
        return torch.autograd.grad(loss, weights)

    with ThreadPoolExecutor(recipe.parts) as pool:
        for epoch in range(recipe.epochs):
            rows, spoiled = _draw(views, lessons.files, rng)
            order = used.nonzero()[:, 0][torch.randperm(int(used.sum()))]
            for batch in order[: steps * recipe.batch].split(recipe.batch):
                parts = pool.map(gradients, batch.chunk(recipe.parts))
                for weight, each in zip(weights, zip(*parts, strict=True), strict=True):
                    weight.grad = reduce(Tensor.add_, each).contiguous()
                optimiser.step()
                schedule.step()
            print(f"Epoch {epoch + 1} of {recipe.epochs}", flush=True)
    return heads.eval()
