"""From the model's raw signals to a photo's score, with the reason for each change."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from processors.judgement import Judgement
from processors.record import Record
from processors.settings import ScoringSettings

LOGO_FROM = 0.5
# The penalty grows over this range of probabilities, so that a borderline photo's score does not jump.
_LOGO_RAMP = (0.3, 0.7)


@dataclass(frozen=True, slots=True)
class Adjustment:
    name: Literal["logo", "resolution", "votes"]
    change: float
    reason: str


@dataclass(frozen=True, slots=True)
class Score:
    value: float
    adjustments: tuple[Adjustment, ...]
    is_logo: bool
    is_tiny: bool

    @property
    def last_resort(self) -> bool:
        return self.is_logo or self.is_tiny


def score_photo(judgement: Judgement, width: int, height: int, settings: ScoringSettings, votes: int = 0) -> Score:
    """The quality plus the changes of the adjustments is the score."""
    low, high = _LOGO_RAMP
    logo = 1 - settings.logo_penalty * min(1.0, max(0.0, (judgement.logo - low) / (high - low)))
    size = resolution_factor(width, height, settings.full_side)
    lowered = judgement.quality * logo * size
    nudge = min(1 - lowered, settings.vote_cap * votes / (votes + settings.votes_for_half))

    adjustments = []
    if logo < 1:
        reason = f"looks like a logo or a text poster ({judgement.logo:.0%})"
        adjustments.append(Adjustment("logo", round(judgement.quality * (logo - 1), 6), reason))
    if size < 1:
        reason = f"only {width}×{height} pixels"
        adjustments.append(Adjustment("resolution", round(lowered - judgement.quality * logo, 6), reason))
    if nudge > 0:
        adjustments.append(Adjustment("votes", round(nudge, 6), f"{votes} vote{'' if votes == 1 else 's'}"))
    return Score(
        value=round(lowered + nudge, 6),
        adjustments=tuple(adjustments),
        is_logo=judgement.logo >= LOGO_FROM,
        is_tiny=min(width, height) < settings.tiny_side,
    )


def resolution_factor(width: int, height: int, full_side: int) -> float:
    """1 from a short side of `full_side` pixels, falling in proportion below it."""
    return min(1.0, min(width, height) / full_side)


def histogram_entropy(image: Image.Image) -> float:
    """Bits a pixel, 0 to 8. A few flat colours give 1 to 4, and photographs about 7."""
    counts = np.array(image.convert("L").histogram(), dtype=np.float64)
    shares = counts[counts > 0] / counts.sum()
    return float(shares @ -np.log2(shares))


class LogoClassifier(Record):
    """Entropy alone mistakes night shots and products on white for logos, and misses posters."""

    cnn: float
    entropy: float
    offset: float

    def probability(self, cnn_logit: float, entropy: float) -> float:
        return 0.5 + 0.5 * math.tanh((self.cnn * cnn_logit + self.entropy * entropy + self.offset) / 2)
