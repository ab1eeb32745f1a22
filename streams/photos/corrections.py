"""What people have corrected about a photo, and how that overrules a model's judgement."""

from typing import Literal, NamedTuple, get_args

from processors.judgement import CATEGORIES, Judgement
from processors.subjects import SUBJECTS
from streams.events import Correctable, PhotoEdited

CORRECTABLE: tuple[Correctable, ...] = get_args(Correctable)
Seen = Literal["category", "subject", "focus"]
ABOUT_THE_PICTURE: tuple[Seen, ...] = ("category", "subject", "focus")
_PLAINEST = {"inside": "room", "outside": "building"}


class Correction(NamedTuple):
    revision: int
    value: str | tuple[str, ...] | tuple[float, float] | None
    """None once it is taken back."""
    picture: str | None = None


def corrections_in(event: PhotoEdited) -> dict[str, Correction]:
    values = ((name, getattr(event, name)) for name in CORRECTABLE)
    return {
        name: Correction(event.revision, value, event.picture if name in ABOUT_THE_PICTURE else None)
        for name, value in values
        if value is not None or name in event.clear
    }


def corrected(judgement: Judgement, category: str | None, subject: str | None) -> Judgement:
    """A category that is given alone brings a subject into line with it, and a subject a category."""
    if not subject and category in CATEGORIES and SUBJECTS.get(judgement.shows) != category:
        likely = (name for name, _ in judgement.subjects if SUBJECTS.get(name) == category)
        subject = next(likely, _PLAINEST.get(category, category))
    if not category and judgement.category in CATEGORIES:
        category = SUBJECTS.get(subject or "")
    changes: dict[str, object] = {"category": category, "category_probability": 1.0} if category else {}
    if subject and judgement.subjects:
        changes |= {"subjects": ((subject, 1.0),), "people": float(subject == "person")}
    return judgement.model_copy(update=changes)
