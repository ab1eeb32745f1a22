"""Ranking any number of files by score, in bounded memory."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

from processors.covers.candidates import Candidate, CoverModel
from processors.covers.choose import DEPTH, choose_covers
from processors.covers.rules import Rules
from processors.images.crops import Composition, Crop, best_crop, keeps_subject
from processors.images.decode import decode
from processors.images.render import cut
from processors.scoring import Score, score_photo
from processors.settings import CoverSettings, ScoringSettings
from shutterline.offline.files import Judged, Unreadable
from shutterline.offline.sheets import thumbnail
from shutterline.views import PhotoView, Standing, analysis_fields

Aspect = tuple[float, float]


def _composition(photo: Judged) -> Composition:
    return Composition(photo.facts.width, photo.facts.height, photo.judgement.attention)


def _candidate(photo: Judged, score: Score) -> Candidate:
    facts = photo.facts
    return Candidate(
        photo.file, photo.judgement, score, facts.fingerprint, facts.photographer, False, _composition(photo)
    )


class RankedFiles:
    """Judged files, best first, and their covers. They are kept in `spool`, so memory holds only the top candidates."""

    def __init__(
        self,
        results: Iterable[Judged | Unreadable],
        spool: IO[bytes],
        business_type: str | None,
        scoring: ScoringSettings,
        covers: CoverSettings,
        model: CoverModel,
        aspect: Aspect | None = None,
    ) -> None:
        self._spool, self.aspect = spool, aspect
        self._order: list[tuple[float, int]] = []
        self.refused: list[Unreadable] = []
        tops: dict[str, list[Candidate]] = defaultdict(list)
        counts: Counter[str] = Counter()
        for photo in results:
            if isinstance(photo, Unreadable):
                self.refused.append(photo)
                continue
            score = score_photo(photo.judgement, photo.facts.width, photo.facts.height, scoring)
            self._order.append((-score.value, spool.tell()))
            pickle.dump((photo, score), spool)
            for label in (candidate := _candidate(photo, score)).labels:
                counts[label] += 1
                tops[label].append(candidate)
                if len(tops[label]) > 2 * DEPTH:
                    tops[label] = sorted(tops[label], key=lambda candidate: candidate.order)[:DEPTH]
        self._order.sort()
        fits = partial(keeps_subject, width=aspect[0], height=aspect[1]) if aspect else None
        self._rules = Rules(business_type, counts, covers, model, fits)
        candidates = {candidate.id: candidate for top in tops.values() for candidate in top}
        self.covers = choose_covers(candidates.values(), self._rules)
        self._chosen = [candidates[cover.id] for cover in self.covers]

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[tuple[Judged, Score, Standing]]:
        places = self._places()
        for photo, score in self._read():
            if not (standing := places.get(photo.file)):
                standing = Standing(no_cover_reason=self._rules.why_no_cover(_candidate(photo, score), self._chosen))
            yield photo, score, standing

    def chosen(self) -> list[tuple[Judged, Score, Standing]]:
        places = self._places()
        found = {photo.file: (photo, score) for photo, score in self._read() if photo.file in places}
        return [(*found[file], standing) for file, standing in places.items()]

    def crop(self, photo: Judged) -> Crop | None:
        return best_crop(_composition(photo), *self.aspect)[0] if self.aspect else None

    def cropped(self, photo: Judged) -> Judged:
        """With the thumbnail of its crop, if there is an aspect."""
        if not (photo.thumbnail and (crop := self.crop(photo))):
            return photo
        small, whole = decode(photo.thumbnail).image, (photo.facts.width, photo.facts.height)
        return replace(photo, thumbnail=thumbnail(cut(small, whole, crop)))

    def _places(self) -> dict[str, Standing]:
        return {c.id: Standing(cover_rank=rank, cover_reason=c.reason) for rank, c in enumerate(self.covers, 1)}

    def _read(self) -> Iterator[tuple[Judged, Score]]:
        for _, offset in self._order:
            self._spool.seek(offset)
            yield pickle.load(self._spool)


def json_lines(ranking: RankedFiles) -> Iterator[dict[str, Any]]:
    """Each file as the API shows a photo, with its place among the covers. Rejected files come last."""

    def line(file: str, standing: Standing, view: PhotoView, crop: Crop | None = None) -> dict[str, Any]:
        fields = {"file": file} | standing.model_dump() | view.model_dump(mode="json")
        return fields | {"crop": crop} if ranking.aspect else fields

    for photo, score, standing in ranking:
        fields = analysis_fields(photo.facts, photo.judgement, score)
        position = {"latitude": photo.facts.latitude, "longitude": photo.facts.longitude}
        yield line(photo.file, standing, PhotoView(status="ready", **fields | position), ranking.crop(photo))
    for refused in ranking.refused:
        standing = Standing(no_cover_reason="Its status is rejected")
        yield line(refused.file, standing, PhotoView(status="rejected", reason=refused.reason))
