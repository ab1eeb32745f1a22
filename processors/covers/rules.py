"""Whether a photo may be one of a listing's covers, and why it is none."""

from collections.abc import Callable, Mapping, Sequence

from processors.covers.candidates import BARRED, Candidate, CoverModel
from processors.covers.mixes import listing_mix
from processors.images.crops import Composition
from processors.images.fingerprint import is_near_duplicate
from processors.judgement import CATEGORIES
from processors.settings import CoverSettings

Fits = Callable[[Composition], bool]
SURE = 0.5
"""The subjects that suit a listing must together be this probable."""


class Rules:
    """One listing's. `counts` says how many of its photos on show have each label.

    Where covers are wanted in some shape, photos that it `fits` come first.
    """

    def __init__(
        self,
        business_type: str | None,
        counts: Mapping[str, int],
        settings: CoverSettings,
        model: CoverModel,
        fits: Fits | None = None,
    ) -> None:
        self._fits, self.shaped = fits, fits is not None
        self.settings, self._similarity = settings, model.duplicate_similarity
        self.mix = listing_mix(business_type, counts, settings, model)

    def bar(self, photo: Candidate) -> str | None:
        """Why the photo can be a cover only by a pin."""
        return next((BARRED[label] for label in photo.bars if label not in self.mix.suits), None)

    def objection(self, photo: Candidate) -> str | None:
        """Why the photo does not belong among the covers, whatever its score."""
        judgement, suits = photo.judgement, self.mix.suits
        if photo.score.is_logo:
            return "It looks like a logo or a text poster"
        if reason := self.bar(photo):
            return reason
        if photo.labels.isdisjoint(suits):
            return f"Its subject, '{photo.subject}', does not suit {self.mix.title}"
        asked_for = photo.bars or (judgement.category in suits and judgement.category not in CATEGORIES)
        chances = judgement.subjects or ((judgement.category, judgement.category_probability),)
        if not asked_for and sum(chance for label, chance in chances if label in suits) < SURE:
            return f"The model is not sure that its subject suits {self.mix.title}"
        return None

    def fits(self, photo: Candidate) -> bool:
        return not (self._fits and photo.composition) or self._fits(photo.composition)

    def repeats(self, one: Candidate, other: Candidate) -> bool:
        return is_near_duplicate(one.vector, other.vector, one.fingerprint, other.fingerprint, self._similarity)

    def why_no_cover(self, photo: Candidate, covers: Sequence[Candidate]) -> str:
        """For a photo on show that is not among these covers. Each answer is checked against them, so it is true."""
        full, contested = len(covers) >= self.settings.count, [cover for cover in covers if not cover.pinned]
        if not photo.pinned and (reason := self.objection(photo)):
            return reason
        if full and not contested:
            return "Pinned photos take every place"
        if photo.pinned:
            return "It has just been pinned, and the covers are being chosen again"
        for rank, cover in enumerate(covers, 1):
            if self.repeats(photo, cover):
                return f"It is a near-duplicate of cover {rank}"
        if not full:
            return "It is new, or too far down the listing's photos to have been considered"
        if photo.score.is_tiny and not any(cover.score.is_tiny for cover in contested):
            return "It is tiny, and larger photos take every place"
        if not self.fits(photo):
            return "It would lose its subject in this shape"
        if all(cover.score.value >= photo.score.value for cover in contested):
            return "Other photos with scores at least as high take every place"
        theirs = sum(cover.photographer == photo.photographer for cover in covers)
        if photo.photographer and theirs >= self.settings.per_photographer:
            return f"Its photographer already has {theirs} of the covers"
        alike = sum(cover.subject == photo.subject for cover in covers)
        given = f"'{photo.subject}' has {alike or 'none'} of the places"
        return f"For variety, {given} in {self.mix.title}"
