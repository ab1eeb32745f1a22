"""What one pass of the CNN says about a photo."""

import base64
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from processors.record import Fraction, Record


def pack_embedding(vector: NDArray[np.floating]) -> str:
    """Keep a direction in one byte a dimension, as text. This moves a cosine by about 0.001."""
    scaled = vector * (127 / max(float(np.abs(vector).max()), 1e-12))
    return base64.b64encode(np.rint(scaled).astype(np.int8).tobytes()).decode()


def unpack_embedding(packed: str) -> NDArray[np.float32]:
    """The unit vector that `pack_embedding` kept."""
    vector = np.frombuffer(base64.b64decode(packed), dtype=np.int8).astype(np.float32)
    return vector / np.float32(max(float(np.linalg.norm(vector)), 1e-12))


class Judgement(Record):
    """The model's raw signals, before any adjustment."""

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

    @property
    def vector(self) -> NDArray[np.float32]:
        return unpack_embedding(self.embedding)


CATEGORIES = ("food", "drink", "inside", "outside", "menu", "other")
"""The labels of the shipped bundles. `train categories` makes a bundle with others."""


def choose_category(logits: NDArray[np.floating], labels: Sequence[str]) -> tuple[str, float]:
    """The likeliest label and its probability."""
    best = int(logits.argmax())
    return labels[best], float(1 / np.exp(logits - logits[best]).sum())
