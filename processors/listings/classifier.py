"""The verdict on a listing: log-odds from its name and its features, corrected by what people have decided."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal
from zlib import crc32

import numpy as np

from processors.listings.features import MEANINGS, PRIORS, SIGNS, Quantities, features, quantities
from processors.listings.listing import Listing
from processors.listings.names import Floats, load_names
from processors.listings.words import generalise, split
from processors.record import Record
from processors.settings import ListingSettings

# An assumed likelihood is worth this many decisions.
PRIOR_DECISIONS = 50
# A word in one of the site's own listings is worth this many from elsewhere.
SITE_WORD_WEIGHT = 4
# A decision wants its name's log-odds at least this far onto the right side.
MARGIN = 2.0
MILLI = 1000

Feedback = dict[str, int]
"""What one decision adds to the classifier's counts. Feedback adds up in any order, and subtracting it undoes it."""
FeedbackLookup = Callable[[Sequence[str]], Sequence[int]]
"""Gives the count of each term, summed over all feedback."""


class Evidence(Record):
    kind: Literal["word", "feature"]
    name: str
    """The word, or the feature's name."""
    present: bool = True
    text: str
    """The same for people to read."""
    weight: float
    """In log-odds. Above zero speaks for an event."""


class Verdict(Record):
    event_probability: float
    flagged: bool
    baseline: float
    """The log-odds before any evidence. With all the weights, it adds up to those of the probability."""
    evidence: tuple[Evidence, ...]
    """The strongest first."""
    quantities: Quantities

    @property
    def features(self) -> dict[str, bool]:
        return {item.name: item.present for item in self.evidence if item.kind == "feature"}


def in_sample(listing_id: str, rate: float) -> bool:
    """Whether an unflagged listing goes to review. The draw depends on the ID alone, so a replay draws the same."""
    return crc32(f"sample:{listing_id}".encode()) < rate * 2**32


def _words(name: str) -> tuple[list[str], list[str]]:
    shown = split(name) or ["?"]
    return shown, [generalise(word) for word in shown]


class Classifier:
    def __init__(self, settings: ListingSettings) -> None:
        self.settings, self.names = settings, load_names(settings.weights)
        self._network, self._spelling, self._words, self._signs, bias = self.names.arrays[settings.method].tolist()
        self._baseline = bias + math.log(settings.event_share / (1 - settings.event_share))
        self._chances = dict(zip(SIGNS, map(tuple, self.names.arrays["signs"].tolist()), strict=True)) | PRIORS
        self._keywords = {word for keyword in settings.keywords for word in split(keyword)}
        judging = settings.model_dump_json(exclude={"weights", "review_days"}).encode()
        self.version = f"{crc32(judging + self.names.arrays['blend'].tobytes()):08x}"

    def classify(
        self,
        listing: Listing,
        others_at_address: int | None = None,
        lookup: FeedbackLookup | None = None,
        now: datetime | None = None,
    ) -> Verdict:
        numbers = quantities(listing, others_at_address, now or datetime.now(UTC))
        found = features(listing, numbers, self.settings)
        shown, words = _words(listing.name)
        terms = self._terms(words, found) if lookup else []
        counts = zip(terms, lookup(terms), strict=True) if lookup else ()
        # A count can be read below zero while another writer is undoing a decision.
        learned = Counter({term: count for term, count in counts if count > 0 or (count and "short:" in term)})

        weights = self._word_weights(words)
        by_word: dict[str, float] = {}
        for word, weight in zip(shown, (weights + self._corrections(words, learned)).tolist(), strict=True):
            by_word[word] = by_word.get(word, 0) + weight
        items = [{"kind": "word", "name": w, "text": f'"{w}"', "weight": weight} for w, weight in by_word.items()]
        total = self._baseline + sum(by_word.values())
        for name, present in found.items():
            weight = self._bernoulli(name, present, learned)
            if name == "keyword" and present and weight > 0:
                # A keyword that the word models already hold against the name is not counted twice.
                counted = sum(w for word, w in zip(shown, weights.tolist(), strict=True) if word in self._keywords)
                weight = max(0, weight - max(0, counted))
            text = MEANINGS[name][present]
            items.append({"kind": "feature", "name": name, "present": present, "text": text, "weight": weight})
            total += weight
        probability = 1 / (1 + math.exp(-max(-30, min(30, total))))
        return Verdict.model_validate(
            {
                "event_probability": probability,
                "flagged": probability >= self.settings.threshold,
                "baseline": self._baseline,
                "evidence": sorted(items, key=lambda item: -abs(item["weight"])),
                "quantities": numbers,
            }
        )

    def feedback(self, listing: Listing, verdict: Verdict, event: bool) -> Feedback:
        """The counts that a decision adds: for both naive Bayes models, and each word's share of the name's error."""
        _, words = _words(listing.name)
        label = int(event)
        odds = self._baseline + self._word_weights(words).sum()
        shortfall = max(0, MARGIN - odds) if event else min(0, -MARGIN - odds)
        counts = Counter(f"word{label}:{word}" for word in words)
        counts[f"words{label}"] = len(words)
        # Rare words take the blame, so that one decision about "The Gala" says little about "the".
        rarity = 1 / self._prior_strength(words)
        for word, share in zip(words, rarity / rarity.sum(), strict=True):
            counts[f"short:{word}"] += round(MILLI * shortfall * share)
        counts.update(f"{name}{label}:{int(present)}" for name, present in verdict.features.items())
        return {term: count for term, count in counts.items() if count}

    @staticmethod
    def _terms(words: list[str], found: Mapping[str, bool]) -> list[str]:
        terms = [f"{kind}:{word}" for word in words for kind in ("word0", "word1", "short")]
        return ["words0", "words1", *terms, *(f"{name}{end}" for name in found for end in ("0:0", "0:1", "1:0", "1:1"))]

    def _prior_strength(self, words: list[str]) -> Floats:
        """The strength of each word's prior, in decisions. Frequent words need more of them to move."""
        strength: Floats = 0.3 + np.sqrt(self.names.counts(words).sum(1)) / 10
        return strength

    def _word_weights(self, words: list[str]) -> Floats:
        weights: Floats = self._words * self.names.multinomial(words)
        if self._network:
            weights += self._network * self.names.network(words) + self._spelling * self.names.spelling(words)
        return weights

    def _corrections(self, words: list[str], learned: Counter[str]) -> Floats | float:
        """What decisions add to each word's weight."""
        if not learned:
            return 0
        totals = np.array([learned["words0"], learned["words1"]])
        seen = np.array([[learned[f"word0:{word}"], learned[f"word1:{word}"]] for word in words])
        recounted = self.names.multinomial(words, SITE_WORD_WEIGHT * seen, SITE_WORD_WEIGHT * totals)
        # A word also moves by its mean shortfall, shrunk towards zero while decisions are few.
        shortfalls = np.array([learned[f"short:{word}"] for word in words]) / MILLI
        short = shortfalls / (seen.sum(1) + self._prior_strength(words))
        corrections: Floats = self._words * (recounted - self.names.multinomial(words)) + short
        return corrections

    def _bernoulli(self, name: str, present: bool, learned: Counter[str]) -> float:
        """The feature's log-likelihood ratio, from its prior and the decisions in which it was known."""
        likelihoods = []
        for label, prior in enumerate(self._chances[name]):
            yes, no = learned.get(f"{name}{label}:1", 0), learned.get(f"{name}{label}:0", 0)
            chance = (PRIOR_DECISIONS * prior + yes) / (PRIOR_DECISIONS + yes + no)
            likelihoods.append(chance if present else 1 - chance)
        # The word models see the signs in a name too, so training found how much they still add.
        return float((self._signs if name in SIGNS else 1) * math.log(likelihoods[1] / likelihoods[0]))
