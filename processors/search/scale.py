"""The cosines that count as alike or unrelated for a model, derived from its manifest's `subject_similarity`."""

from dataclasses import dataclass

# These are distances (one less the cosine), in multiples of that at the manifest's `subject_similarity`.
SURELY = 0.58
BARELY = 1.6
"""Capped at nine tenths of the distance between unrelated photos."""
UNRELATED = 2.4
"""Capped at 1, a cosine of 0, which is where unrelated photos lie in a centred embedding."""


@dataclass(frozen=True)
class Scale:
    surely: float
    """Two photos this alike show the same subject, whatever else is in the collection."""
    barely: float
    """Two photos less alike than this never do."""
    unrelated: float
    """The mean between photos of different things."""

    @classmethod
    def of(cls, subject_similarity: float, tightness: float = 0) -> "Scale":
        distance = max(1 - subject_similarity, 0.01)
        apart = min(UNRELATED * distance, 1)
        barely = min(BARELY * distance, 0.9 * apart) * 2 ** -max(tightness, 0)
        return cls(1 - min(SURELY * distance * 2**-tightness, 0.9 * barely), 1 - barely, 1 - apart)

    def centred(self, share: float) -> "Scale":
        """After that share of the mean is taken from the vectors, and they are scaled to length 1 again."""
        stretch = 1 / (self.unrelated * (1 - share) ** 2 + 1 - self.unrelated)
        return Scale(*(1 - stretch * (1 - cosine) for cosine in (self.surely, self.barely, self.unrelated)))
