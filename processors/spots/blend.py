"""The default recommender: a choice model over popularity, distance and what users with similar ratings chose."""

import io
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from processors.errors import InputError
from processors.record import Record
from processors.settings import SpotSettings
from processors.spots.areas import Area
from processors.spots.atlas import Atlas, Indices, favourites, highest
from processors.spots.choice import Choice, fit_weights
from processors.spots.geohash import Floats, cell_metres, centres, metres_between, unit_vectors
from processors.spots.holdout import draw, hold_out
from processors.spots.ratings import Frequencies, Visits

FORMAT = 1
SIGNALS = ("popularity", "crowding", "pull", "remoteness", "affinity")
USUAL_WEIGHTS = np.array([1.1, -0.25, 0.5, -0.4, 0.45])
"""About what validation splits of Pisa and Lyon both give. A fit starts here, and moves as far as its data warrants."""
LESSONS = 1500
"""Held-out cells that a fit learns from. Five weights need no more."""
SHORTLIST = 400
"""Spots that each of popularity and affinity puts forward for scoring. Nearness puts forward about twice as many."""
MAX_COUNT = SHORTLIST

Reason = Literal["popular", "nearby", "similar_users"]


class Suggestion(Record):
    cell: str
    reason: Reason


@dataclass(frozen=True, eq=False)
class Blend:
    """Holds nothing about any one user, who is scored from their frequencies as they are at that moment."""

    atlas: Atlas
    crowding: Floats
    related: NDArray[np.int32]
    strength: NDArray[np.float32]
    weights: Floats

    @classmethod
    def survey(cls, visits: Visits, settings: SpotSettings, weights: Floats = USUAL_WEIGHTS) -> "Blend":
        atlas = Atlas.of(visits, settings)
        return cls(atlas, atlas.crowding(), *atlas.relate(visits), weights)

    @classmethod
    def fit(cls, visits: Visits, settings: SpotSettings) -> "Blend":
        """Learn the weights by hiding cells from these same visits, then survey them whole."""
        choices: list[Choice] = []
        for round_ in range(3):
            if len(choices) < LESSONS // 2:
                choices += cls._choices(visits, settings, seed=f"fit {round_}")
        return cls.survey(visits, settings, fit_weights(choices, USUAL_WEIGHTS))

    @classmethod
    def _choices(cls, visits: Visits, settings: SpotSettings, seed: str) -> list[Choice]:
        remaining, hidden = hold_out(visits, seed)
        blend = cls.survey(remaining, settings)
        users = sorted((user for user in hidden if hidden[user] in blend.atlas.index), key=lambda u: draw(seed, u))
        choices = []
        for user in users[:LESSONS]:
            spots, signals = blend.signals(remaining[user], blend.atlas.outside(remaining[user]))
            for chosen in np.flatnonzero(spots == blend.atlas.index[hidden[user]]):
                choices.append(Choice(signals.astype(np.float32), int(chosen)))
        return choices

    def signals(self, frequencies: Frequencies, allowed: NDArray[np.bool_]) -> tuple[Indices, Floats]:
        """A shortlist of the allowed spots for a user with at least one photo, and a row of SIGNALS for each."""
        atlas, own = self.atlas, favourites(frequencies)
        places = unit_vectors(centres(own))
        rated, ratings = atlas.interest(own)
        votes = np.bincount(
            self.related[rated].ravel(), (self.strength[rated] * ratings[:, None]).ravel(), len(atlas.cells)
        )
        voted = np.flatnonzero((votes > 0) & allowed)
        near = atlas.nearest(places, max(2 * SHORTLIST // len(own), 16))[1].ravel()
        popular = atlas.by_popularity[allowed[atlas.by_popularity]][:SHORTLIST]
        spots = np.unique(np.concatenate([popular, near[allowed[near]], voted[highest(votes[voted], SHORTLIST)]]))

        users, votes = atlas.users[spots], votes[spots]
        cells_away = metres_between(places, atlas.vectors[spots]) / cell_metres(atlas.precision)
        # A gravity model: each own cell shares out one vote among the spots, by their nearness and popularity.
        nearness = 1 / (1 + cells_away) ** 2
        habit = np.sqrt(list(own.values()))
        pull = (habit / habit.sum() / (nearness @ users)) @ nearness
        # The more cells a user has, the surer it is that the next lies beside one of them.
        remoteness = np.log(cells_away.min(0) + 1 / 3) * np.log(len(own))
        lift = votes / max(votes.sum(), 1e-9) / (users / users.sum())
        columns = [np.log(users), np.log(self.crowding[spots]), np.log(pull), remoteness, np.log(lift + 0.5)]
        return spots, np.stack(columns, 1)

    def suggest(
        self, frequencies: Frequencies, count: int, area: Area | None = None, precision: int | None = None
    ) -> list[Suggestion]:
        """The best cells that the user has not photographed. A coarser cell gets the sum of its spots' chances."""
        atlas = self.atlas
        precision = precision or atlas.precision
        allowed = atlas.outside({cell[:precision] for cell in frequencies})
        if area:
            allowed &= area.touches(atlas.centres, atlas.precision)
        if not allowed.any():
            return []
        if frequencies:
            spots, signals = self.signals(frequencies, allowed)
        else:
            spots = np.flatnonzero(allowed)
            signals = np.log(atlas.users[spots])[:, None] * np.eye(len(SIGNALS))[0]
        terms = signals * (self.weights if frequencies else USUAL_WEIGHTS)
        scores = terms.sum(1)
        chances = np.exp(scores - scores.max())
        cells, group = np.unique(atlas.names[spots].astype(f"U{precision}"), return_inverse=True)
        # The reason is the part of the score that most sets a spot above the user's other likely choices.
        edge = terms - chances @ terms / chances.sum()
        parts = np.stack([edge[:, 0] + edge[:, 1], edge[:, 2] + edge[:, 3], edge[:, 4]], 1)
        reasons: tuple[Reason, ...] = ("popular", "nearby", "similar_users")
        suggestions = []
        for best in highest(np.bincount(group, chances), count):
            lead = np.argmax(np.where(group == best, scores, -np.inf))
            reason = reasons[parts[lead].argmax()] if frequencies else "popular"
            suggestions.append(Suggestion(cell=str(cells[best]), reason=reason))
        return suggestions

    def to_bytes(self) -> bytes:
        atlas, packed = self.atlas, io.BytesIO()
        np.savez(
            packed,
            format=FORMAT,
            cells=atlas.names.astype("S"),
            users=atlas.users,
            precision=atlas.precision,
            delta=atlas.delta,
            crowding=self.crowding,
            related=self.related,
            strength=self.strength,
            weights=self.weights,
        )
        return packed.getvalue()

    @classmethod
    def from_bytes(cls, packed: bytes) -> "Blend":
        with np.load(io.BytesIO(packed)) as saved:
            if saved["format"] > FORMAT:
                raise InputError("The stored spot recommender was fitted by a newer Shutterline. Upgrade this one.")
            cells = saved["cells"].astype("U").tolist()
            atlas = Atlas(cells, saved["users"], int(saved["precision"]), float(saved["delta"]))
            return cls(atlas, saved["crowding"], saved["related"], saved["strength"], saved["weights"])
