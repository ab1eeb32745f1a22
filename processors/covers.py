"""Choose a listing's covers: a pure function of each category's top candidates, with ties broken by ID."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, cycle, islice, takewhile, tee

import numpy as np
from numpy.typing import NDArray

from processors.images.fingerprint import is_near_duplicate
from processors.judgement import Judgement
from processors.record import Record
from processors.scoring import Score
from processors.settings import CoverSettings

# How far down a category the choice looks for another photographer, and past near-duplicates.
# They bound its cost, whatever the size of the listing.
LOOKAHEAD = 50
DEPTH = 500


@dataclass(frozen=True)
class Candidate:
    id: str
    judgement: Judgement
    score: Score
    fingerprint: str
    photographer: str | None = None
    pinned: bool = False

    @property
    def order(self) -> tuple[bool, float, str]:
        return self.score.last_resort, -self.score.value, self.id

    @cached_property
    def vector(self) -> NDArray[np.float32]:
        return self.judgement.vector


class Cover(Record):
    id: str
    category: str
    score: float
    reason: str
    """Why it was chosen."""


class _Choice:
    """The covers so far, and who may still join them."""

    def __init__(self, settings: CoverSettings, duplicate_similarity: float) -> None:
        self.settings = settings
        self.duplicate_similarity = duplicate_similarity
        self.chosen: list[tuple[Candidate, str]] = []
        self.closed: set[str] = set()
        self.photographers: Counter[str | None] = Counter()

    @property
    def full(self) -> bool:
        return len(self.chosen) >= self.settings.count

    def add(self, candidate: Candidate, reason: str) -> None:
        self.chosen.append((candidate, reason))
        self.closed.add(candidate.id)
        self.photographers[candidate.photographer] += 1

    def allowed(self, candidates: Iterable[Candidate], share: int) -> Iterator[Candidate]:
        for candidate in candidates:
            if candidate.id in self.closed:
                continue
            if candidate.photographer and self.photographers[candidate.photographer] >= share:
                continue
            if any(self._duplicates(candidate, other) for other, _ in self.chosen):
                self.closed.add(candidate.id)
            else:
                yield candidate

    def _duplicates(self, one: Candidate, other: Candidate) -> bool:
        return is_near_duplicate(
            one.vector, other.vector, one.fingerprint, other.fingerprint, self.duplicate_similarity
        )

    def fill(self, ranked_lists: Iterable[Iterable[Candidate]], share: int) -> None:
        allowed = self.allowed(heapq.merge(*ranked_lists, key=lambda candidate: candidate.order), share)
        while not self.full and (candidate := next(allowed, None)):
            if candidate.score.last_resort:
                self.add(
                    candidate, f"A {'logo' if candidate.score.is_logo else 'tiny photo'}, but nothing else is left"
                )
            else:
                self.add(candidate, "The highest score among the remaining photos")

    def mix(self, name: str, ranked_lists: Mapping[str, Iterator[Candidate]], share: int) -> None:
        places: Counter[str] = Counter()
        for category in islice(cycle(self.settings.mixes[name]), self.settings.count):
            places[category] += 1
            taken = sum(candidate.judgement.category == category for candidate, _ in self.chosen)
            if self.full or taken >= places[category] or category not in ranked_lists:
                continue
            if candidate := next(self.allowed(ranked_lists[category], share), None):
                best = "The next best" if taken else "The best"
                self.add(candidate, f"{best} '{category}' photo for the {name.replace('_', ' ')} mix")


def choose_from_ranked(
    pinned: Iterable[Candidate],
    ranked_lists: Mapping[str, Iterable[Candidate]],
    business_type: str | None,
    settings: CoverSettings,
    duplicate_similarity: float,
) -> list[Cover]:
    """`pinned` and each category's list are in `Candidate.order`, and are read only as far as needed."""
    choice = _Choice(settings, duplicate_similarity)
    for candidate in islice(pinned, settings.count):
        choice.add(candidate, "Pinned by the owner")

    # A copy of a tee starts again at the top, without reading the list twice.
    tops = {category: tee(islice(photos, DEPTH), 1)[0] for category, photos in ranked_lists.items()}
    firsts = chain.from_iterable(islice(copy(top), 1) for top in tops.values())
    best = max((first.score.value for first in firsts if not first.score.last_resort), default=0.0)

    def worthy(candidate: Candidate) -> bool:
        return not candidate.score.last_resort and candidate.score.value >= settings.worth_showing * best

    # A photographer's share grows one place at a time, so the one with the most photos cannot take all the rest.
    for share in range(min(settings.per_photographer, settings.count), settings.count + 1):
        depth = DEPTH if share == settings.count else LOOKAHEAD
        good: dict[str, Iterator[Candidate]] = {
            category: takewhile(worthy, islice(copy(top), depth)) for category, top in tops.items()
        }
        choice.mix(settings.mix_name(business_type), good, share)
        choice.fill(good.values(), share)
    choice.fill(map(copy, tops.values()), settings.count)

    ranked = sorted(choice.chosen, key=lambda chosen: (not chosen[0].pinned, chosen[0].order))
    return [Cover(id=c.id, category=c.judgement.category, score=c.score.value, reason=why) for c, why in ranked]


def choose_covers(
    candidates: Iterable[Candidate], business_type: str | None, settings: CoverSettings, duplicate_similarity: float
) -> list[Cover]:
    """The covers among photos in any order, best first."""
    ordered = sorted(candidates, key=lambda candidate: candidate.order)
    ranked_lists = defaultdict(list)
    for candidate in ordered:
        ranked_lists[candidate.judgement.category].append(candidate)
    pinned = (candidate for candidate in ordered if candidate.pinned)
    return choose_from_ranked(pinned, ranked_lists, business_type, settings, duplicate_similarity)
