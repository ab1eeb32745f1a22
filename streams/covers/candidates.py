"""Reading listings' candidates for covers from their indexes: the tops at once, and further down on demand."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from processors.covers.candidates import Candidate, cover_labels
from processors.covers.choose import DEPTH, LOOKAHEAD, Cover, choose_from_ranked
from processors.covers.rules import Fits, Rules
from processors.settings import ScoringSettings
from streams.analyse.models import Ranking
from streams.photos.indexes import ranked
from streams.photos.rewrite import parse_photo
from streams.storage.redis import Script

if TYPE_CHECKING:
    from streams.services import Services

# Most choices are settled by the first few photos of each index.
_FIRST, _NAMED = 4, 16
_PINNED = ""
# Gives the business type, the time of change, the covers and the revision announced, then the number, size and top of
# each index that is not empty.
_TOPS = Script(f"""#!lua flags=no-writes
local root, about = ARGV[1], {{}}
local fields = redis.call('HGETALL', root .. 'about')
for at = 1, #fields, 2 do about[fields[at]] = fields[at + 1] end
local found = redis.call('MGET', root .. 'type', root .. 'changed', root .. 'covers')
found[4] = about.announced or 0
for at, name in ipairs(cjson.decode(ARGV[2])) do
    if about[':' .. name] then
        local index = root .. ':' .. name
        found[#found + 1] = {{at - 1, redis.call('ZCARD', index), redis.call('ZRANGE', index, 0, {_NAMED - 1})}}
    end
end
return found""")


class Basis(NamedTuple):
    """What a listing held when its candidates were read."""

    changed: bytes | None
    covers: bytes | None
    announced: int


class _Shown(NamedTuple):
    listing: str
    candidate: Candidate


@lru_cache(maxsize=2048)
def _shown(photo_id: str, stored: bytes | None, model: str, scoring: ScoringSettings) -> _Shown | None:
    """Kept, because each upload to a listing has its covers chosen from much the same photos."""
    photo = parse_photo(photo_id, stored)
    candidate = None if photo.hidden else photo.candidate(model, scoring)
    return _Shown(photo.upload.listing, candidate) if candidate else None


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
        names = json.dumps([self._index(label) for label in labels])
        calls = [(services.keys.owner("listing", listing).root, names) for listing in listings]
        self.rules: dict[str, Rules] = {}
        self.bases: dict[str, Basis] = {}
        self._tops: dict[str, dict[str, list[bytes]]] = {}
        for listing, answer in zip(listings, services.redis.run(_TOPS, calls), strict=True):
            hook, changed, covers, announced, *found = answer
            self.bases[listing] = Basis(changed, covers, int(announced))
            counts = {labels[at]: size for at, size, _ in found}
            self.rules[listing] = Rules(type_in(hook), counts, ranking.covers, ranking.active, fits)
            self._tops[listing] = {labels[at]: top for at, _, top in found}
        self._photos: dict[bytes, _Shown | None] = {}

    def choose(self) -> dict[str, list[Cover]]:
        self._load(
            [
                member
                for listing, tops in self._tops.items()
                for label, top in tops.items()
                if label == _PINNED or label in self.rules[listing].mix.suits
                for member in top[:_FIRST]
            ]
        )
        chosen = {}
        for listing, tops in self._tops.items():
            lists = {label: self._read(listing, label) for label in tops}
            chosen[listing] = choose_from_ranked(lists.pop(_PINNED, ()), lists, self.rules[listing])
        return chosen

    def _index(self, label: str) -> str:
        return ranked(self._ranking.active.version, "pinned" if label == _PINNED else "cover", label)

    def _load(self, members: Sequence[bytes]) -> list[_Shown | None]:
        services, ranking = self._services, self._ranking
        new = [member for member in members if member not in self._photos]
        for member, stored in zip(new, services.redis.mget(services.keys.photo(m.decode()) for m in new), strict=True):
            self._photos[member] = _shown(member.decode(), stored, ranking.active.version, ranking.scoring)
        return [self._photos[member] for member in members]

    def _read(self, listing: str, label: str) -> Iterator[Candidate]:
        """An index can be a moment behind a record, which has the last word."""
        for start, end in pairwise((0, _FIRST, _NAMED, LOOKAHEAD, 150, DEPTH)):
            members = self._tops[listing][label][start:end]
            if end > _NAMED:
                index = self._services.keys.owner("listing", listing).index(self._index(label))
                members = self._services.redis.zrange(index, start, end - 1)
            yield from (photo.candidate for photo in self._load(members) if photo and photo.listing == listing)
            if len(members) < end - start:
                return
