"""Train the heads of `fast` on the frozen trunk's features, to say what the teacher says."""

import random
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, relu

from models.bundle import Bundle
from models.recipes.cache import Array
from models.recipes.frozen import Features
from models.recipes.opinions import FOOD, PERSON, hinted, stated_unless_doubtful
from models.recipes.sources import expected, source_of, stated, student_views, validation
from models.training.accurate import AccurateHeads
from models.training.export import load_network
from models.training.network import CONTENT, HIDDEN, POOLED, Frozen, Heads
from models.training.siglip import WIDTH
from models.training.spoil import SPOILERS

HINTS = 64  # Principal components of the teacher's embedding. Learning them too teaches what a photo shows.
MARGINS = torch.tensor([1.1, 0.7, 0.3])  # How far each quality score must fall when a photo is spoiled.
DISHES = 0.3  # A dish appeals only if it is clearly shown, so this much of its technical quality joins its appeal.


class Lessons:
    """One row a training photo. NaN marks what is not known of it."""

    def __init__(
        self,
        photos: dict[str, bool],
        features: Mapping[str, Array],
        teacher: AccurateHeads,
        opinions: Mapping[str, float],
    ) -> None:
        self.files = files = [file for file in photos if not validation(file)]
        self.views = [student_views(file, photos[file]) for file in files]
        taught, seen = [file for file in files if photos[file]], torch.tensor([photos[file] for file in files])
        rows = torch.from_numpy(np.stack([features[file] for file in taught])).float()

        def spread_out(values: Tensor) -> Tensor:
            return torch.full((len(files), values.shape[1]), torch.nan).index_put((seen,), values)

        scores, subjects = teacher.scores(rows), hinted(teacher.name_subjects(rows), taught)
        components, spreads, _ = torch.pca_lowrank(rows[:, :WIDTH], HINTS, niter=4)
        components *= spreads.sqrt()
        self.hints, self.subjects = spread_out(components / components.std()), spread_out(subjects)
        self.expected = torch.tensor([expected(file) for file in files])

        # The teacher says whether a stray among the photos is a logo or has text on it.
        known = torch.tensor([stated(file) for file in files])
        sure, flags = stated_unless_doubtful(subjects, taught), teacher.flags(rows).sigmoid()
        guessed = torch.stack([scores[:, 3].sigmoid(), flags[:, 1]], 1)
        known[seen] = torch.where(sure.isnan() & known[seen].isfinite(), guessed, sure)
        self.logo, self.overlay = known.T
        alone = self.expected.sum(1) == 1
        self.people = torch.where(alone, self.expected[:, PERSON].float(), torch.nan)
        self.people[seen] = torch.maximum(flags[:, 0], subjects[:, PERSON])

        # Where people rated a photo, their score counts most. It is put on the scale of the teacher's.
        scores[:, 1] += DISHES * subjects[:, FOOD] * scores[:, 0]
        self.scores = spread_out(scores[:, :3])
        self.scores[[source_of(file).kind != "photo" for file in files]] = torch.nan
        rated, technical = torch.tensor([opinions.get(file, torch.nan) for file in files]), self.scores[:, 0]
        both = seen & rated.isfinite()
        slope, offset = np.polyfit(technical[both], rated[both], 1)
        rated = (rated - offset) / slope
        self.scores[:, 0] = torch.where(both, 0.6 * rated + 0.4 * technical, torch.where(seen, technical, rated))


def _where_known(loss: Callable[..., Tensor], guess: Tensor, target: Tensor) -> Tensor:
    """The mean loss of each column, over the rows whose target is not NaN."""
    known = target.isfinite()
    return (loss(guess, target.nan_to_num(), reduction="none") * known).sum(0) / known.sum(0).clamp(1)


def _hidden(heads: Heads, layers: Callable[[Frozen, Tensor], Tensor], frozen: Frozen, views: int) -> Tensor:
    # A photo's views lose the same features, so that the differences between them stay real.
    kept = nn.functional.dropout(torch.ones(len(frozen.pooled) // views, POOLED), 0.15).repeat(views, 1)
    with torch.autocast("cpu", torch.bfloat16):
        return layers(frozen, heads.standardise(frozen.pooled) * kept).float()


def _optimise(
    mix: nn.Linear, others: list[nn.Module], loss: Callable[[Tensor], Tensor], batches: Tensor, rate: float
) -> None:
    # Thousands of correlated inputs feed `mix`. At the other layers' rate, its units die.
    optimiser = torch.optim.AdamW([mix.weight], weight_decay=8, fused=True)
    optimiser.add_param_group({"params": [mix.bias, *nn.ModuleList(others).train().parameters()], "weight_decay": 0.1})
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [rate / 15, rate], len(batches), pct_start=0.1)
    for batch in batches:
        optimiser.zero_grad()
        loss(batch).backward()
        optimiser.step()
        schedule.step()
    nn.ModuleList(others).eval()


def new_heads(start: Bundle) -> Heads:
    """Untrained, but for the layers behind `scores`, which go on from those of an earlier bundle."""
    torch.manual_seed(0)
    heads, earlier = Heads().eval(), load_network(start)[0].heads
    for name in "centre", "scale", "middle", "late", "mix", "scores":
        setattr(heads, name, getattr(earlier, name))
    return heads


def train_scores(heads: Heads, features: Features, lessons: Lessons, steps: int = 800) -> None:
    """Each photo is seen as it is and as one other view: mostly its twin or a spoiled copy."""
    hint, dice = nn.Linear(HIDDEN, HINTS), random.Random(0)
    odds = {"": 0.01, "caption": 0, "twin": 4} | dict.fromkeys(SPOILERS, 4)

    def loss(batch: Tensor) -> Tensor:
        views = [lessons.views[at] for at in batch]
        pairs = [(each[0], *dice.choices(each, [odds.get(n.partition("#")[2], 1) for n in each])) for each in views]
        variants = [second.partition("#")[2] for _, second in pairs]
        twin, spoiled = (torch.tensor([each in kind for each in variants]) for kind in (["twin"], SPOILERS))
        hidden = _hidden(heads, heads.hidden, features.take([*np.ravel(pairs, "F")], torch.bfloat16), 2)
        scores, logo = heads.scores(hidden).split([3, 1], 1)
        wanted, (first, second) = lessons.scores[batch], scores.chunk(2)
        # An already ruined photo may not get worse: darkening mends an overexposed one.
        spoiled &= wanted[:, 0] > -1.5
        errors = _where_known(
            nn.functional.mse_loss, scores, torch.cat([wanted, wanted.where(twin[:, None], torch.nan)])
        )
        total: Tensor = (
            errors @ torch.tensor([1.5, 2, 0.2])
            + 2 * (first - second)[twin].square().sum() / twin.sum().clamp(1)
            + 0.8 * relu(MARGINS - (first - second)[spoiled]).sum() / spoiled.sum().clamp(1)
            + _where_known(nn.functional.mse_loss, hint(hidden), lessons.hints[batch].repeat(2, 1)).mean()
            + 2 * _where_known(binary_cross_entropy_with_logits, logo[:, 0], lessons.logo[batch].repeat(2))
        )
        return total

    weights = torch.tensor([0.15 if source_of(file).photographs else 0.5 for file in lessons.files])
    weights[lessons.scores[:, 0].isfinite()] = 0.7
    weights[lessons.scores[:, 1].isfinite()] = 1
    batches = torch.multinomial(weights, steps * 96, replacement=True).view(steps, -1)
    before = [weight.detach().clone() for weight in heads.parameters()]
    _optimise(heads.mix, [heads.middle, heads.late, heads.scores, hint], loss, batches, 1e-3)
    # Halfway between the two, the weights judge better than at either end.
    for weight, earlier in zip(heads.parameters(), before, strict=True):
        weight.data.lerp_(earlier, 0.5)


def train_content(heads: Heads, features: Features, lessons: Lessons, steps: int = 2600) -> None:
    content, hint = heads.content, nn.Linear(CONTENT, HINTS)
    shown = lessons.subjects[:, 0].isfinite() | ~lessons.expected.all(1)
    views = [(name, at) for at in shown.nonzero()[:, 0].tolist() for name in lessons.views[at]]
    owners = torch.tensor([at for _, at in views])
    captioned = torch.tensor([name.endswith("#caption") for name, _ in views])
    overlay = lessons.overlay[owners].where(~captioned, 1)

    def loss(batch: Tensor) -> Tensor:
        photos = owners[batch]
        hidden = _hidden(heads, content.hidden, features.take([views[at][0] for at in batch], torch.bfloat16), 1)
        subjects, flags = content.subjects(hidden), torch.stack([lessons.people[photos], overlay[batch]], 1)
        # Of a photo that the teacher has not seen, any subject that its source is known for is right.
        own = subjects.detach().where(lessons.expected[photos], -torch.inf).softmax(1)
        return (
            cross_entropy(subjects, lessons.subjects[photos].where(lessons.subjects[photos].isfinite(), own))
            + 1.5 * _where_known(binary_cross_entropy_with_logits, content.flags(hidden), flags).sum()
            + 2 * _where_known(nn.functional.mse_loss, hint(hidden), lessons.hints[photos]).mean()
        )

    # Terraces, salons and gyms are rare among the training photos, and common on a listing.
    shares = lessons.subjects.where(lessons.subjects.isfinite(), nn.functional.normalize(lessons.expected.float(), p=1))
    weights = shares[owners] @ shares[owners].mean(0).pow(-0.3)
    batches = torch.multinomial(weights, steps * 128, replacement=True).view(steps, -1)
    _optimise(content.mix, [content.middle, content.late, content.subjects, content.flags, hint], loss, batches, 3e-3)
