"""What a bundle says about its network: preprocessing, labels and calibration."""

import hashlib
import math
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from processors.record import Fraction, Record
from processors.scoring import LogoClassifier

FORMAT = 1
MAX_LABELS = 100
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,59}$")]
Label = Annotated[str, Field(pattern=r"^\w[\w &'-]{0,39}$")]


class Blend(Record):
    """A probability from the network's three raw quality scores."""

    technical: float = 0
    appeal: float = 0
    camera: float = 0
    offset: float = 0

    def probability(self, technical: float, appeal: float, camera: float) -> float:
        logit = self.technical * technical + self.appeal * appeal + self.camera * camera + self.offset
        return 0.5 + 0.5 * math.tanh(logit / 2)


class Calibration(Record):
    quality: Blend
    technical: Blend
    appeal: Blend
    camera: Blend
    logo: LogoClassifier


class Manifest(Record):
    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    name: Name
    description: str = ""
    architecture: Literal["mobilenet", "siglip"]
    input_size: Annotated[int, Field(ge=32, le=1024)]
    fit: Literal["crop", "whole"]
    """Whether the network sees the central square, or the whole picture squeezed into a square."""
    labels: Annotated[tuple[Label, ...], Field(min_length=2, max_length=MAX_LABELS)]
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
    def version(self) -> str:
        content = self.model_dump_json(exclude={"checksum", "description"})
        return f"{self.name}-{hashlib.sha256(content.encode()).hexdigest()[:10]}"
