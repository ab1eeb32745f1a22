"""Choose a listing's covers: a pure function of each label's top candidates, with ties broken by ID."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from functools import partial
from itertools import cycle, dropwhile, islice, product, takewhile, tee

from processors.covers.candidates import BARRED, Candidate
from processors.covers.rules import Rules
from processors.record import Record

# How far down a label's photos the choice looks for another photographer, and past near-duplicates.
# They bound its cost, whatever the size of the listing.
LOOKAHEAD = 50
DEPTH = 500

RankedLists = Mapping[str, Iterable[Candidate]]


class Cover(Record):
    id: str
    category: str
    subject: str | None = None
    score: float
    reason: str
    """Why it was chosen."""


def _merged(lists: Iterable[Iterable[Candidate]]) -> Iterator[Candidate]:
    return heapq.merge(*lists, key=lambda photo: photo.order)


class _Choice:
    """The covers so far, and who may still join them."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self.count = rules, rules.settings.count
        self.chosen: list[Candidate] = []
        self.reasons: dict[str, str] = {}
        self.lead: Candidate | None = None
        self.fitting: set[str] = set()
        """Those that were chosen for fitting a shape."""
        self._closed: set[str] = set()

    @property
    def full(self) -> bool:
        return len(self.chosen) >= self.count

    def add(self, photo: Candidate, reason: str) -> None:
        self.chosen.append(photo)
        self.reasons[photo.id] = reason
        self._closed.add(photo.id)

    def best(self, lists: Iterable[Iterable[Candidate]], share: int) -> Candidate | None:
        """The first photo that belongs, repeats no cover, and is by someone with fewer than `share` of them."""
        photographers = Counter(cover.photographer for cover in self.chosen if cover.photographer)
        for photo in _merged(lists):
            if photo.id in self._closed or photographers[photo.photographer or ""] >= share:
                continue
            if not (self.rules.objection(photo) or any(self.rules.repeats(photo, cover) for cover in self.chosen)):
                return photo
            self._closed.add(photo.id)
        return None

    def take_places(self, labels: Iterable[str], top: Callable[[str], Iterable[Candidate]], share: int) -> None:
        """Give each place of the mix that no cover holds yet to its best photo, and spare places to the best of all."""
        mix, unplaced = self.rules.mix, list(self.chosen)
        for place in islice(cycle(mix.places), self.count):
            if holder := next((cover for cover in unplaced if cover.labels & place), None):
                unplaced.remove(holder)
            elif not self.full and (photo := self.best(map(top, place.intersection(labels)), share)):
                self.lead = self.lead if self.chosen else photo
                verb = "Leads with" if photo is self.lead else "Shows"
                self.add(photo, f"{verb} '{photo.subject}', for {mix.title}")
        # One subject gets more than half of the places only when no other can take them.
        for most in (self.count + 1) // 2, self.count:
            while not self.full:
                taken = Counter(label for cover in self.chosen for label in cover.labels)
                if not (photo := self.best((top(label) for label in labels if taken[label] < most), share)):
                    break
                self.add(photo, f"Shows '{photo.subject}', and fills a spare place")


def choose_from_ranked(pinned: Iterable[Candidate], lists: RankedLists, rules: Rules) -> list[Cover]:
    """`pinned` and each label's list are in `Candidate.order`, and are read only as far as needed."""
    choice, settings = _Choice(rules), rules.settings
    for photo in islice(pinned, settings.count):
        choice.add(photo, "Pinned by the owner")

    # A copy of a tee starts again at the top, without reading the list twice.
    tops = {label: tee(islice(photos, DEPTH), 1)[0] for label, photos in lists.items()}
    suiting = [label for label in tops if label in rules.mix.suits]
    for tiny in False, True:
        of_size = {label: _of_size(copy(tops[label]), tiny) for label in suiting}
        if not choice.full and (best := choice.best(map(copy, of_size.values()), settings.count + 1)):
            _fill(choice, of_size, settings.worth_showing * best.score.value)

    if not choice.chosen:
        # `other` may be anything at all, so it comes last.
        firsts = (
            photo
            for label, top in tops.items()
            if label not in BARRED or label in suiting
            for photo in islice((photo for photo in islice(copy(top), LOOKAHEAD) if not rules.bar(photo)), 1)
        )
        if last := min(firsts, key=lambda photo: (photo.subject == "other", photo.order), default=None):
            choice.add(last, f"{rules.objection(last)}, but there would be no cover without it")

    ranked = sorted(
        choice.chosen, key=lambda one: (not one.pinned, one is not choice.lead, one.id not in choice.fitting, one.order)
    )
    return [
        Cover(
            id=photo.id,
            category=photo.judgement.category,
            subject=photo.judgement.subject,
            score=photo.score.value,
            reason=choice.reasons[photo.id] + (". It is tiny" if photo.score.is_tiny and not photo.pinned else ""),
        )
        for photo in ranked
    ]


def _of_size(photos: Iterator[Candidate], tiny: bool) -> Iterator[Candidate]:
    return tee((dropwhile if tiny else takewhile)(lambda photo: not photo.score.last_resort, photos), 1)[0]


def _fill(choice: _Choice, tops: Mapping[str, Iterator[Candidate]], floor: float) -> None:
    """Photos from `floor` up compete for variety, first those that fit. The others fill what is left, by score."""

    def worthy(must_fit: bool, share: int, label: str) -> Iterator[Candidate]:
        top = islice(copy(tops[label]), DEPTH if share == choice.count and not must_fit else LOOKAHEAD)
        good = takewhile(lambda photo: photo.score.value >= floor, top)
        return filter(choice.rules.fits, good) if must_fit else good

    # A photographer's share grows one place at a time, so the one with the most photos cannot take all the rest.
    shares = range(min(choice.rules.settings.per_photographer, choice.count), choice.count + 1)
    for must_fit, share in product((True, False) if choice.rules.shaped else (False,), shares):
        if not choice.full:
            choice.take_places(tops, partial(worthy, must_fit, share), share)
        if must_fit:
            choice.fitting |= {
                photo.id for photo in choice.chosen if photo.score.value >= floor and choice.rules.fits(photo)
            }
    while not choice.full and (photo := choice.best(map(copy, tops.values()), choice.count)):
        choice.add(photo, f"Shows '{photo.subject}', and fills a spare place")


def choose_covers(candidates: Iterable[Candidate], rules: Rules) -> list[Cover]:
    """The covers among photos in any order: pins, then the lead, then by score."""
    ordered = sorted(candidates, key=lambda photo: photo.order)
    lists = defaultdict(list)
    for photo in ordered:
        for label in photo.labels:
            lists[label].append(photo)
    return choose_from_ranked((photo for photo in ordered if photo.pinned), lists, rules)
