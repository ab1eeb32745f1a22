"""The spots that can be recommended. It holds no user's name, and no cell with fewer than `min_users` users."""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from processors.settings import SpotSettings
from processors.spots.geohash import Floats, arc_metres, cell_metres, centres, unit_vectors
from processors.spots.ratings import Frequencies, Visits, with_virtual

Indices = NDArray[np.intp]

MAX_OWN_CELLS = 100
"""Only this many of a user's cells, the most photographed, shape their recommendations."""
RELATED = 64
CROWD = 128
"""The nearest spots that count towards a spot's crowding."""
_BLOCK = 256


def favourites(frequencies: Frequencies) -> dict[str, int]:
    """The most photographed cells, in an order that depends on nothing but the frequencies."""
    return dict(heapq.nsmallest(MAX_OWN_CELLS, frequencies.items(), key=lambda item: (-item[1], item[0])))


def highest(scores: NDArray[Any], count: int) -> Indices:
    """Where the highest scores are, best first. Of equal scores the earlier wins."""
    least = np.partition(scores, -count)[-count] if 0 < count < len(scores) else -np.inf
    found = np.flatnonzero(scores >= least)
    return found[np.argsort(-scores[found], kind="stable")[:count]]


@dataclass(frozen=True, eq=False)
class SpotCatalogue:
    """The cells that enough users have photographed, sorted, with the number of those users."""

    cells: list[str]
    users: Floats
    precision: int
    delta: float

    @classmethod
    def of(cls, visits: Visits, settings: SpotSettings) -> "SpotCatalogue":
        counts = Counter(cell for frequencies in visits.values() for cell in frequencies)
        cells = sorted(cell for cell, users in counts.items() if users >= settings.min_users)
        return cls(cells, np.array([counts[cell] for cell in cells], float), settings.precision, settings.delta)

    @cached_property
    def index(self) -> dict[str, int]:
        return {cell: spot for spot, cell in enumerate(self.cells)}

    @cached_property
    def names(self) -> NDArray[np.str_]:
        return np.array(self.cells, dtype=f"U{self.precision}")

    @cached_property
    def centres(self) -> Floats:
        return centres(self.cells)

    @cached_property
    def vectors(self) -> Floats:
        return unit_vectors(self.centres)

    @cached_property
    def by_popularity(self) -> Indices:
        return highest(self.users, len(self.cells))

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.vectors)

    def nearest(self, vectors: Floats, count: int) -> tuple[Floats, Indices]:
        """For each of these points, the metres to its nearest spots, and those spots."""
        chords, spots = self._tree.query(vectors, k=min(count, len(self.cells)))
        return arc_metres(chords.reshape(len(vectors), -1)), spots.reshape(len(vectors), -1)

    def find(self, cells: Iterable[str]) -> Indices:
        """The spots among these cells."""
        return np.array([self.index[cell] for cell in cells if cell in self.index], np.intp)

    def outside(self, cells: Collection[str]) -> NDArray[np.bool_]:
        """Which spots lie in none of these cells, which may be coarser."""
        allowed = np.ones(len(self.cells), bool)
        for cell in cells:
            # "{" sorts after every letter of a geohash.
            allowed[bisect_left(self.cells, cell) : bisect_left(self.cells, cell + "{")] = False
        return allowed

    def ratings_of(self, own: Iterable[str]) -> tuple[Indices, Floats]:
        """A user's real and virtual ratings of spots. Each own cell counts as one photo, so a burst weighs no more."""
        ratings = with_virtual(dict.fromkeys(own, 1), self.delta)
        return self.find(ratings), np.array([value for cell, value in ratings.items() if cell in self.index])

    def crowding(self) -> Floats:
        """The popularity of each spot's surroundings, fading over two cells."""
        crowding = np.empty(len(self.cells))
        for start in range(0, len(self.cells), _BLOCK):
            metres, spots = self.nearest(self.vectors[start : start + _BLOCK], CROWD)
            fading = np.exp(-metres / (2 * cell_metres(self.precision)))
            crowding[start : start + _BLOCK] = (self.users[spots] * fading).sum(1)
        return crowding

    def related_spots(self, visits: Visits) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """For each spot, the `RELATED` spots that its raters photograph most, and the strength of each link."""
        owned = [favourites(visits[user]) for user in sorted(visits)]
        real = self._matrix([(spots := self.find(own), np.full(len(spots), max(len(own), 1) ** -0.5)) for own in owned])
        raters = self._matrix([self.ratings_of(own) for own in owned]).T.tocsr()
        related = np.zeros((len(self.cells), RELATED), np.int32)
        strength = np.zeros(related.shape, np.float32)
        for start in range(0, len(self.cells), _BLOCK):
            shared = raters[start : start + _BLOCK] @ real
            shared.sort_indices()
            for spot, (begin, end) in enumerate(zip(shared.indptr, shared.indptr[1:], strict=False), start):
                others, weights = shared.indices[begin:end], shared.data[begin:end]
                kept = highest(weights, RELATED)
                related[spot, : len(kept)] = others[kept]
                # Damped, or a landmark that everyone rates would speak for all of a user's other cells.
                strength[spot, : len(kept)] = weights[kept] / np.sqrt(weights.sum() * weights.max(initial=0))
        return related, strength

    def _matrix(self, rows: Sequence[tuple[Indices, Floats]]) -> Any:
        from scipy.sparse import csr_array

        starts = np.cumsum([0, *(len(spots) for spots, _ in rows)])
        spots, values = (np.concatenate(part) for part in zip((np.empty(0, np.intp), np.empty(0)), *rows, strict=True))
        return csr_array((values, spots, starts), shape=(len(rows), len(self.cells)))

    def best(self, scores: Floats, frequencies: Frequencies, count: int) -> list[str]:
        """The best-scoring spots that the user has not photographed."""
        spots = np.flatnonzero(self.outside(frequencies))
        return [self.cells[spot] for spot in spots[highest(scores[spots], count)]]
