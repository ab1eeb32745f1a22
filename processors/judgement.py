"""What one pass of the CNN says about a photo."""

import base64
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from processors.attention import Attention
from processors.record import Fraction, Record

MOST_SUBJECTS, LEAST_PROBABILITY = 4, 0.03


def pack_embedding(vector: NDArray[np.floating]) -> str:
    """Keep a direction in one byte a dimension, as text. This moves a cosine by about 0.001."""
    scaled = vector * (127 / max(float(np.abs(vector).max()), 1e-12))
    return base64.b64encode(np.rint(scaled).astype(np.int8).tobytes()).decode()


def unpack_embedding(packed: str) -> NDArray[np.float32]:
    """The unit vector that `pack_embedding` kept."""
    vector = np.frombuffer(base64.b64decode(packed), dtype=np.int8).astype(np.float32)
    return vector / np.float32(max(float(np.linalg.norm(vector)), 1e-12))


class Judgement(Record):
    """The model's raw signals, before any adjustment. A bundle that knows no subjects leaves the last four empty."""

    model: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,100}$")]
    """The bundle's version. Judgements of different versions are never compared."""
    quality: Fraction
    """The calibrated blend of the three heads below."""
    technical: Fraction
    appeal: Fraction
    camera: Fraction
    logo: Fraction
    category: str
    category_probability: Fraction
    embedding: Annotated[str, Field(pattern=r"^([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$")]
    """Base64 of one signed byte a dimension."""
    subjects: tuple[tuple[str, Fraction], ...] = ()
    """The likeliest subjects with their probabilities, best first: up to four, of 0.03 or more."""
    people: Fraction | None = None
    """The probability that people are the point of the picture. Diners in the distance are not."""
    overlay: Fraction | None = None
    """The probability that text has been laid over the picture. A shop's sign or a small watermark is not that."""
    attention: Annotated[str, Field(pattern=r"^[A-Za-z0-9+/]{38}==$")] | None = None
    """Where people look. Base64 of one byte for each of 14 columns, then for each of 14 rows."""

    @property
    def subject(self) -> str | None:
        return self.subjects[0][0] if self.subjects else None

    @property
    def shows(self) -> str:
        """Its subject, or its category under a bundle that knows no subjects."""
        return self.subject or self.category

    @property
    def focus(self) -> tuple[float, float] | None:
        """The point of the upright picture to centre a crop on: x and y, from 0 to 1."""
        return Attention.unpack(self.attention).focus if self.attention else None

    @property
    def vector(self) -> NDArray[np.float32]:
        return unpack_embedding(self.embedding)


CATEGORIES = ("food", "drink", "inside", "outside", "menu", "other")
"""The labels of the shipped bundles. `train categories` makes a bundle with others."""


def choose_category(logits: NDArray[np.floating], labels: Sequence[str]) -> tuple[str, float]:
    """The likeliest label and its probability."""
    best = int(logits.argmax())
    return labels[best], float(1 / np.exp(logits - logits[best]).sum())


def likeliest_subjects(logits: NDArray[np.floating], names: Sequence[str]) -> tuple[tuple[str, float], ...]:
    """The value of `Judgement.subjects`. The best subject is always there."""
    weights = np.exp(logits - logits.max())
    shares = (weights / weights.sum()).tolist()
    best, *others = np.argsort(-logits, kind="stable")[:MOST_SUBJECTS].tolist()
    kept = [best, *(at for at in others if shares[at] >= LEAST_PROBABILITY)]
    return tuple((names[at], round(shares[at], 2)) for at in kept)
