"""Ranking any number of files by score, in bounded memory."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO, Any

from processors.covers import DEPTH, Candidate, Cover
from processors.scoring import Score, score_photo
from processors.settings import ScoringSettings
from shutterline.offline.files import Judged, Unreadable
from shutterline.views import PhotoView, analysis_fields


class RankedFiles:
    """Judged files, best first. They are kept in `spool`, so memory holds only each category's cover candidates."""

    def __init__(self, results: Iterable[Judged | Unreadable], scoring: ScoringSettings, spool: IO[bytes]) -> None:
        self._spool = spool
        self._order: list[tuple[float, int]] = []
        self.refused: list[Unreadable] = []
        by_category: dict[str, list[Candidate]] = defaultdict(list)
        for photo in results:
            if isinstance(photo, Unreadable):
                self.refused.append(photo)
                continue
            facts = photo.facts
            score = score_photo(photo.judgement, facts.width, facts.height, scoring)
            self._order.append((-score.value, spool.tell()))
            pickle.dump((photo, score), spool)
            best = by_category[photo.judgement.category]
            best.append(Candidate(photo.file, photo.judgement, score, facts.fingerprint, facts.photographer))
            if len(best) > 2 * DEPTH:
                best[:] = sorted(best, key=lambda candidate: candidate.order)[:DEPTH]
        self._order.sort()
        self.candidates = [candidate for best in by_category.values() for candidate in best]

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[tuple[Judged, Score]]:
        for _, offset in self._order:
            self._spool.seek(offset)
            yield pickle.load(self._spool)


def json_lines(ranking: RankedFiles, covers: list[Cover]) -> Iterator[dict[str, Any]]:
    """Each file as the API shows a photo, with its place among the covers. Rejected files come last."""
    chosen = {cover.id: (rank, cover.reason) for rank, cover in enumerate(covers, 1)}

    def line(file: str, view: PhotoView) -> dict[str, Any]:
        rank, reason = chosen.get(file, (None, None))
        return {"file": file, "cover_rank": rank, "cover_reason": reason} | view.model_dump(mode="json")

    for photo, score in ranking:
        fields = analysis_fields(photo.facts, photo.judgement, score)
        position = {"latitude": photo.facts.latitude, "longitude": photo.facts.longitude}
        yield line(photo.file, PhotoView(status="ready", **fields | position))
    for refused in ranking.refused:
        yield line(refused.file, PhotoView(status="rejected", reason=refused.reason))
