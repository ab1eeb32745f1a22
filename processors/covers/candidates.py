"""A photo as the choice of covers sees it: its score, and the labels that it is filed under."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from processors.images.crops import Composition
from processors.judgement import CATEGORIES, Judgement
from processors.scoring import Score

BARRED = {
    "person": "People seem to be the point of the picture",
    "screenshot": "It looks like a screenshot",
    "document": "It looks like a document",
    "captioned": "Text seems to be laid over it",
}
"""The labels that are never covers unless pinned or named in a site's own mix, each with the reason to give."""
SUSPICION = 0.25
"""The probability from which a photo is barred. Stored indexes follow from it, so a change needs a migration."""


class CoverModel(Protocol):
    """What the choice needs to know of a model."""

    @property
    def labels(self) -> tuple[str, ...]: ...
    @property
    def subjects(self) -> tuple[str, ...]: ...
    @property
    def duplicate_similarity(self) -> float: ...


def cover_labels(model: CoverModel) -> tuple[str, ...]:
    """Every value that `Candidate.labels` can hold under this model."""
    if not model.subjects:
        return model.labels
    own = (label for label in model.labels if label not in CATEGORIES)
    return tuple(dict.fromkeys((*model.subjects, *BARRED, *own)))


@dataclass(frozen=True)
class Candidate:
    id: str
    judgement: Judgement
    score: Score
    fingerprint: str
    photographer: str | None = None
    pinned: bool = False
    composition: Composition | None = None

    @property
    def order(self) -> tuple[bool, float, str]:
        return self.score.last_resort, -self.score.value, self.id

    @cached_property
    def vector(self) -> NDArray[np.float32]:
        return self.judgement.vector

    @property
    def subject(self) -> str:
        return self.judgement.shows

    @cached_property
    def bars(self) -> list[str]:
        """The barred labels that it may deserve."""
        judgement = self.judgement
        chances = dict(judgement.subjects) | {self.subject: 1.0}
        chances["person"] = max(chances.get("person", 0), judgement.people or 0)
        chances["captioned"] = 0 if self.subject == "menu" else judgement.overlay or 0
        return [label for label in BARRED if chances.get(label, 0) >= SUSPICION]

    @cached_property
    def labels(self) -> frozenset[str]:
        """Its first bar or else its subject, and its category if that is one of a site's own."""
        own = {self.judgement.category}.difference(CATEGORIES)
        return frozenset({self.bars[0] if self.bars else self.subject, *own})
