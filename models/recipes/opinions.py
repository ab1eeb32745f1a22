"""The heads of `accurate`, fitted to the teacher's features. Their outputs are also what `fast` learns."""

from collections.abc import Mapping

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, Ridge
from torch import Tensor, nn

from models.manifest import Logistic
from models.recipes import prompts
from models.recipes.cache import Array
from models.recipes.sources import expected, file_of, people_labels, source_of, spoiled, stated, validation
from models.training.accurate import AccurateHeads
from models.training.siglip import FEATURES, WIDTH
from processors.subjects import SUBJECTS

LOGIT_SCALE = 117.33  # SigLIP's own.
RIDGE = 10000
SPOILED_GAP = 1.5  # In standard deviations of BIQ2021's opinion scores.
LOOSE = 0.3  # The least stiffness.
MIX = Logistic(technical=0.38, appeal=0.57, camera=0.05)
FOOD, PERSON = map(list(SUBJECTS).index, ("food", "person"))
FLAT = [list(SUBJECTS).index(subject) for subject in ("menu", "document", "screenshot", "graphic")]


def hinted(subjects: Tensor, names: list[str]) -> Tensor:
    """Logits of the subjects to probabilities, favouring those that each view's source is known for."""
    return (subjects + 3.5 * torch.tensor([expected(name) for name in names])).softmax(1)


def stated_unless_doubtful(subjects: Tensor, names: list[str]) -> Tensor:
    """What `stated` says, or NaN for the logos and flyers that stray into sources of photos."""
    labels = torch.tensor([stated(name) for name in names])
    photos = torch.tensor([source_of(name).photographs for name in names]) & (labels[:, 1] == 0)
    labels[photos & (subjects[:, FLAT].sum(1) > 0.3)] = torch.nan
    return labels


def _logistic(layer: nn.Linear, row: int, rows: Array, labels: Array, strength: float) -> None:
    """Fit one output of a layer to the labels that are not NaN. `rows` may be only the first features."""
    known = np.isfinite(labels)
    centre, scale = rows.mean(0), 1 / (rows.std(0) + 1e-4) / rows.shape[1] ** 0.5
    fit = LogisticRegression(C=strength, max_iter=200).fit((rows[known] - centre) * scale, labels[known])
    weight = fit.coef_[0] * scale
    layer.weight.data[row] = torch.tensor(np.pad(weight, (0, FEATURES - len(weight))))
    layer.bias.data[row] = float(fit.intercept_[0] - weight @ centre)


def _changes(features: Mapping[str, Array], copies: list[str]) -> Array:
    return np.stack([features[name].astype("f4") - features[file_of(name)] for name in copies if name in features])


def _quality(
    features: Mapping[str, Array], texts: Mapping[str, Array], opinions: Mapping[str, float], stiffness: float
) -> Array:
    """Weights for technical quality, from people's scores and what spoiling does, and for appeal, from prompts."""
    files = [name for name in features if "#" not in name and source_of(name).kind == "photo"]
    photos = np.stack([features[name] for name in files], dtype="f4")
    spread = photos.std(0) + 1e-4
    photos = (photos - photos.mean(0)) / spread
    gaps = -_changes(features, [spoiled(name) for name in files]) / spread
    rated = photos[[name in opinions for name in files]]
    scores = np.array([opinions[name] for name in files if name in opinions])
    targets = np.r_[(scores - scores.mean()) / scores.std(), np.full(len(gaps), SPOILED_GAP)].astype("f4")
    weight = np.zeros((2, FEATURES), np.float32)
    rows, counts = np.vstack([rated - rated.mean(0), gaps]), np.r_[np.ones(len(rated)), np.full(len(gaps), 0.5)]
    weight[0] = Ridge(RIDGE, fit_intercept=False).fit(rows, targets, counts).coef_
    for better, worse in prompts.APPEAL:
        direction = (texts[better] - texts[worse]) * spread[:WIDTH]
        weight[1, :WIDTH] += direction / (photos[:, :WIDTH] @ direction).std()

    # Least squares: stay near those scores, and give a photo's twin the same.
    twins = _changes(features, [f"{name}#twin" for name in files]) / spread
    kept = photos.T @ photos / len(photos) + 0.5 * gaps.T @ gaps / len(gaps) + 0.02 * np.eye(FEATURES, dtype="f4")
    moved = twins.T @ twins / len(twins) + 0.5 * np.diag(twins.var(0))
    loose, steady = (np.linalg.solve(kept + each * moved, kept @ weight.T).T for each in (LOOSE, stiffness))
    loose, steady = (each / (photos @ each.T).std(0)[:, None] for each in (loose, steady))
    # A steady technical score agrees less with people. So it stays loose, and appeal makes up for that in the blend.
    appeal = steady[1] + MIX.technical / MIX.appeal * (steady[0] - loose[0])
    return np.stack([loose[0] / spread, appeal / spread])


def _fit_content(heads: AccurateHeads, names: list[str], rows: Tensor) -> None:
    """The prompts' own answers, mended by what the sources say, train the flags and then the prompts themselves."""
    with torch.no_grad():
        subjects = hinted(heads.name_subjects(rows), names)
    logo, overlay = stated_unless_doubtful(subjects, names).numpy().T
    _logistic(heads.scores, 3, rows[:, :WIDTH].numpy(), logo, 30)
    _logistic(heads.flags, 1, rows.numpy(), overlay, 100)

    # A prompt for a guitar beats one for a person who holds it. A line between the clear cases is not so misled.
    person = subjects[:, PERSON].numpy()
    people = np.select([overlay != 0, person > 0.5, person < 0.01], [np.nan, 1, 0], np.nan)
    people = np.array([people_labels().get(name, guess) for name, guess in zip(names, people, strict=True)])
    _logistic(heads.flags, 0, rows[:, :WIDTH].numpy(), people, 10)
    with torch.no_grad():
        share = heads.flags(rows)[:, 0].sigmoid() * torch.tensor([source_of(name).photographs for name in names])
    subjects[:, PERSON] = 0
    subjects = nn.functional.normalize(subjects, p=1) * (1 - share[:, None])
    subjects[:, PERSON] = share

    plain = torch.tensor([not name.endswith("#caption") for name in names])
    rows, subjects, start = rows[plain, :WIDTH], subjects[plain], heads.prompts.weight.detach().clone()
    optimiser = torch.optim.Adam(heads.prompts.parameters(), 0.025)
    for batch in torch.randint(len(rows), (400, 512)):
        loss = nn.functional.cross_entropy(heads.name_subjects(rows[batch]), subjects[batch])
        optimiser.zero_grad()
        (loss + 2e-5 * (heads.prompts.weight - start).square().sum()).backward()
        optimiser.step()


def fit_heads(
    features: Mapping[str, Array],
    texts: Mapping[str, Array],
    opinions: Mapping[str, float],
    cameras: Mapping[str, bool],
    stiffness: float,
) -> AccurateHeads:
    """All but `attention`. The three quality scores have mean 0 and spread 1 over the training photos.

    The more `stiffness`, the less their blend moves when a photo is mirrored or saved again, and the less it sees.
    """
    torch.manual_seed(0)
    features = {name: row for name, row in features.items() if not validation(name)}
    names, rows = list(features), np.stack(list(features.values()), dtype="f4")
    owners = [(subject, text) for subject in SUBJECTS for text in prompts.SUBJECTS[subject]]
    heads = AccurateHeads(len(owners))
    heads.prompts.weight.data = LOGIT_SCALE * torch.tensor(np.stack([texts[text] for _, text in owners]))
    heads.prompts.bias.data.zero_()
    heads.subjects.weight.data = torch.tensor([[float(owner == each) for owner, _ in owners] for each in SUBJECTS])
    _fit_content(heads, names, torch.from_numpy(rows))

    _logistic(heads.scores, 2, rows[:, :WIDTH], np.array([cameras.get(name, np.nan) for name in names]), 1.5)
    weight = np.vstack([_quality(features, texts, opinions, stiffness), heads.scores.weight.data[2:3]])
    scores = rows[["#" not in name and source_of(name).kind == "photo" for name in names]] @ weight.T
    heads.scores.weight.data[:3] = torch.tensor(weight / scores.std(0)[:, None])
    heads.scores.bias.data[:3] = torch.tensor(-scores.mean(0) / scores.std(0))
    return heads.requires_grad_(False)
