"""What a bundle says about its network: preprocessing, labels and calibration."""

import hashlib
import math
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from processors.record import Fraction, Record
from processors.scoring import LogoClassifier

FORMAT = 2
"""The newest that this release reads. Format 2 added `subjects`."""
OUTPUTS = ("scores", "categories", "embedding")
CONTENT_OUTPUTS = ("subjects", "flags", "attention")
MAX_LABELS = 100
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,59}$")]
Label = Annotated[str, Field(pattern=r"^\w[\w &'-]{0,39}$")]


def sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


class Logistic(Record):
    """Logistic regression from the network's three raw quality scores to a probability."""

    technical: float = 0
    appeal: float = 0
    camera: float = 0
    offset: float = 0

    def probability(self, technical: float, appeal: float, camera: float) -> float:
        return sigmoid(self.technical * technical + self.appeal * appeal + self.camera * camera + self.offset)


class Calibration(Record):
    quality: Logistic
    technical: Logistic
    appeal: Logistic
    camera: Logistic
    logo: LogoClassifier


class Manifest(Record):
    model_config = ConfigDict(extra="forbid")

    format: int = 1
    name: Name
    description: str = ""
    architecture: Literal["mobilenet", "siglip"]
    input_size: Annotated[int, Field(ge=32, le=1024)]
    fit: Literal["crop", "whole"]
    """Whether the network sees the central square, or the whole picture squeezed into a square."""
    labels: Annotated[tuple[Label, ...], Field(min_length=2, max_length=MAX_LABELS)]
    # Left out when empty, or bundles of format 1 would get another version.
    subjects: Annotated[tuple[Label, ...], Field(max_length=MAX_LABELS, exclude_if=lambda names: not names)] = ()
    """The columns of the `subjects` output. With none, the network has no `flags` or `attention` either."""
    calibration: Calibration
    embedding_size: Annotated[int, Field(ge=1, le=4096)]
    duplicate_similarity: Fraction
    """The cosine from which two photos are near-duplicates."""
    subject_similarity: Fraction
    """The cosine from which two photos probably show the same subject."""
    text_tower: bool = False
    """Whether the folder also holds a network that embeds words into the same space."""
    weights: str = ""
    """A digest that identifies the weights."""
    checksum: str = ""
    """SHA-256 of this copy's ONNX file. It is no part of the version: two conversions may differ in their bytes."""

    @property
    def outputs(self) -> tuple[str, ...]:
        return OUTPUTS + CONTENT_OUTPUTS if self.subjects else OUTPUTS

    @property
    def version(self) -> str:
        content = self.model_dump_json(exclude={"checksum", "description"})
        return f"{self.name}-{hashlib.sha256(content.encode()).hexdigest()[:10]}"
