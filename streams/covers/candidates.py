"""Reading listings' candidates for covers from their indexes: the tops at once, and further down on demand."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from processors.covers.candidates import Candidate, cover_labels
from processors.covers.choose import DEPTH, LOOKAHEAD, Cover, choose_from_ranked
from processors.covers.rules import Fits, Rules
from streams.analyse.models import Ranking
from streams.photos.state import Photo

if TYPE_CHECKING:
    from streams.services import Services

# Most choices are settled by the first few photos of each index.
_FIRST = 4
_PINNED = ""
# Gives the business type, then the number, size and top of each index that is not empty.
_TOPS = f"""
local found = {{redis.call('GET', KEYS[1])}}
for at = 2, #KEYS do
    local size = redis.call('ZCARD', KEYS[at])
    if size > 0 then found[#found + 1] = {{at - 2, size, redis.call('ZRANGE', KEYS[at], 0, {_FIRST - 1})}} end
end
return found"""


def type_in(stored: bytes | None) -> str | None:
    """The business type in what `CoverStore.apply` keeps of a listing's hook."""
    return json.loads(stored)[-1] if stored else None


class Candidates:
    """Some listings' candidates under the active model. Their `rules` take one round trip."""

    def __init__(
        self, services: "Services", ranking: Ranking, listings: Sequence[str], fits: Fits | None = None
    ) -> None:
        self._services, self._ranking = services, ranking
        labels = (_PINNED, *cover_labels(ranking.active))
        pipe = services.redis.pipeline(transaction=False)
        for listing in listings:
            indexes = (self._index(listing, label) for label in labels)
            pipe.eval(_TOPS, 1 + len(labels), services.keys.business_type(listing), *indexes)
        self.rules: dict[str, Rules] = {}
        self._tops: dict[str, dict[str, list[bytes]]] = {}
        for listing, (hook, *found) in zip(listings, pipe.execute(), strict=True):
            counts = {labels[at]: size for at, size, _ in found}
            self.rules[listing] = Rules(type_in(hook), counts, ranking.covers, ranking.active, fits)
            self._tops[listing] = {labels[at]: top for at, _, top in found}
        self._photos: dict[bytes, Photo] = {}

    def choose(self) -> dict[str, list[Cover]]:
        self._load(
            [
                member
                for listing, tops in self._tops.items()
                for label, top in tops.items()
                if label == _PINNED or label in self.rules[listing].mix.suits
                for member in top
            ]
        )
        chosen = {}
        for listing, tops in self._tops.items():
            lists = {label: self._read(listing, label) for label in tops}
            chosen[listing] = choose_from_ranked(lists.pop(_PINNED, ()), lists, self.rules[listing])
        return chosen

    def _index(self, listing: str, label: str) -> str:
        index = "pinned" if label == _PINNED else "candidates"
        return self._services.keys.ranked(self._ranking.active.version, index, listing, label)

    def _load(self, members: Sequence[bytes]) -> list[Photo]:
        new = [member for member in members if member not in self._photos]
        self._photos.update(zip(new, self._services.photos.load([member.decode() for member in new]), strict=True))
        return [self._photos[member] for member in members]

    def _read(self, listing: str, label: str) -> Iterator[Candidate]:
        members = self._tops[listing][label]
        for start, end in pairwise((0, _FIRST, 16, LOOKAHEAD, 150, DEPTH)):
            if start:
                members = self._services.redis.zrange(self._index(listing, label), start, end - 1)
            for photo in self._load(members):
                if candidate := photo.candidate(self._ranking.active.version, self._ranking.scoring):
                    yield candidate
            if len(members) < end - start:
                return
