"""A photo as users see it: the same fields over HTTP, in the console and from file commands."""

from typing import Any, Literal

from processors.images.facts import Facts
from processors.judgement import Judgement
from processors.record import Record
from processors.scoring import Adjustment, Score

_FACTS = ("format", "width", "height", "make", "model", "lens", "camera_class", "taken_at")
_EXPOSURE = ("exposure_time", "f_number", "iso", "focal_length")
_SIGNALS = ("quality", "technical", "appeal", "camera", "logo", "category_probability")


class PhotoView(Record):
    """Null stands for unknown."""

    id: str | None = None
    listing: str | None = None
    status: Literal["pending", "ready", "rejected", "failed"]
    reason: str | None = None
    """Why it was rejected or failed."""
    score: float | None = None
    """Quality after the adjustments, 0 to 1."""
    adjustments: tuple[Adjustment, ...] = ()
    """What raised or lowered the score."""
    category: str | None = None
    category_probability: float | None = None
    subject: str | None = None
    """Finer than the category. It and the next four are null under a model that knows no subjects."""
    subject_probability: float | None = None
    people: float | None = None
    """The probability that people are the point of the picture."""
    overlay: float | None = None
    """The probability that text has been laid over it."""
    focus: tuple[float, float] | None = None
    """Where people look: x and y in the upright picture, from 0 to 1."""
    quality: float | None = None
    """The model's probability that this is a high-quality photo: a blend of the next three."""
    technical: float | None = None
    appeal: float | None = None
    camera: float | None = None
    logo: float | None = None
    """From 0.5, a logo or a text poster."""
    model_version: str | None = None
    format: str | None = None
    width: int | None = None
    """Of the upright original."""
    height: int | None = None
    make: str | None = None
    model: str | None = None
    lens: str | None = None
    camera_class: Literal["dslr", "phone", "compact"] | None = None
    taken_at: str | None = None
    """ISO 8601, with an offset only if the file gives one."""
    exposure_time: float | None = None
    f_number: float | None = None
    iso: int | None = None
    focal_length: float | None = None
    latitude: float | None = None
    """Over HTTP, for admin keys only."""
    longitude: float | None = None


class Standing(Record):
    """A photo's place among its listing's covers. It has either the first two fields or the third."""

    cover_rank: int | None = None
    """From 1."""
    cover_reason: str | None = None
    """Why it was chosen."""
    no_cover_reason: str | None = None
    """Why it is no cover."""


def analysis_fields(facts: Facts | None, judgement: Judgement | None, score: Score | None) -> dict[str, Any]:
    """The fields of a view that come from analysis, all but the position."""
    fields: dict[str, Any] = {}
    if facts:
        fields |= {name: getattr(facts, name) for name in _FACTS + _EXPOSURE}
    if judgement:
        fields |= {name: round(getattr(judgement, name), 6) for name in _SIGNALS}
        fields |= {"category": judgement.category, "model_version": judgement.model}
        fields |= {name: getattr(judgement, name) for name in ("subject", "people", "overlay", "focus")}
        fields["subject_probability"] = judgement.subjects[0][1] if judgement.subjects else None
    if score:
        fields |= {"score": score.value, "adjustments": score.adjustments}
    return fields
