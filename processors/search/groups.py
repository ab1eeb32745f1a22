"""Groups of photos that show the same thing, each under a canonical image.

One preference cannot suit a toy photographed three times, a street of similar houses and a landmark with
hundreds of views. So affinity propagation runs at a ladder of falling preferences, each time on the groups
of the rung before, and every group is kept at the rung where it stayed intact the longest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from processors.search.affinity import find_exemplars
from processors.search.graph import Graph, Nodes, Vectors, contract, nearest_neighbours, paired_products, unit
from processors.search.scale import Scale
from processors.search.words import text_vectors
from processors.settings import SearchSettings

RUNGS = 24
CENTRING = 0.5
"""How much of the collection's mean is removed. What all its photos share tells none of them apart."""
CLOSENESS = 0.4
"""A group takes in nothing whose similarity to it is below this share of that among its own photos."""
SCORE_WEIGHT = 0.3
"""How much a photo's score counts, beside its similarity to the other members, in making it the canonical."""
GROWTH = 1.5
"""A group that grows by no more than this factor in one rung is still the same group."""


@dataclass(frozen=True)
class Grouping:
    canonicals: Nodes
    """For each photo, the canonical photo of its group. A loner is its own."""
    merits: NDArray[np.float32]
    """Each photo's centrality in its group plus part of its score. The highest is the canonical."""

    def groups(self) -> list[list[int]]:
        """Largest first, with the members of each in order of merit."""
        order = np.lexsort((-self.merits, self.canonicals))
        groups = np.split(order, np.flatnonzero(np.diff(self.canonicals[order])) + 1)
        return sorted((group.tolist() for group in groups if len(group)), key=len, reverse=True)


def find_groups(
    vectors: Vectors,
    scores: NDArray[np.floating],
    subject_similarity: float,
    settings: SearchSettings,
    words: Sequence[Sequence[str]] = (),
) -> Grouping:
    """Group unit vectors, which are overwritten. The model's `subject_similarity` sets the scale."""
    count = len(vectors)
    if count < 2:
        return Grouping(np.arange(count), (SCORE_WEIGHT * scores).astype(np.float32))

    scale = Scale.of(subject_similarity, settings.tightness)
    # A handful of photos may all show one thing, so their mean is trusted less.
    centring = CENTRING * count / (count + 20)
    vectors -= np.float32(centring) * vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    unit(vectors)
    scale = scale.centred(centring)
    if settings.text_weight and any(words):
        weight = np.float32((settings.text_weight * (1 - scale.unrelated)) ** 0.5)
        vectors = np.hstack([vectors, text_vectors(words) * weight])

    ladder = np.linspace(scale.surely, scale.barely, RUNGS)
    rungs = _climb_down(vectors, ladder, scale.unrelated, settings.neighbours)
    # High rungs count for more, or "all the dogs" would outlast each dog.
    return _choose_canonicals(vectors, scores, _most_stable(rungs, (1 - ladder) ** -0.5))


def _climb_down(vectors: Vectors, ladder: NDArray[np.floating], unrelated: float, neighbours: int) -> list[Nodes]:
    """For each rung, the group that each group of the rung before went into."""
    means, labels, rungs = vectors, np.arange(len(vectors)), []
    least = np.full(len(vectors), ladder[-1], np.float32)
    graph: Graph | None = None
    for preference in ladder:
        if graph is None:
            graph, searched = nearest_neighbours(means, neighbours), len(means)
            graph = graph.above(ladder[-1])
        usable = graph.above(preference)
        usable = usable.above(np.maximum(least[usable.sources], least[usable.targets]))
        parents = np.unique(find_exemplars(usable, np.full(len(means), preference)), return_inverse=True)[1]
        rungs.append(parents)
        if parents.max() + 1 < len(means):
            del means  # They can be as large as the vectors.
            labels = parents[labels]
            means, sizes = _means(vectors, labels)
            cohesion = (np.einsum("ij,ij->i", means, means) * sizes - 1) / np.maximum(sizes - 1, 1)
            least = unrelated + CLOSENESS * (np.minimum(cohesion, ladder[0]) - unrelated) * (sizes > 1)
            # Inside a large group all of a photo's links stay in the group, so look afresh as the graph shrinks.
            stale = len(means) < searched / 3 or len(means) < 1000
            graph = None if stale else contract(graph, parents, means).above(ladder[-1])
    return rungs


def _means(vectors: Vectors, labels: Nodes) -> tuple[Vectors, Nodes]:
    from scipy.sparse import csr_array

    sizes = np.bincount(labels)
    shares = (1 / sizes[labels]).astype(np.float32)
    return csr_array((shares, (labels, np.arange(len(labels))))) @ vectors, sizes


def _choose_canonicals(vectors: Vectors, scores: NDArray[np.floating], labels: Nodes) -> Grouping:
    """Affinity propagation's last step: in each group, the exemplar is the member that best represents the rest."""
    photos = np.arange(len(labels))
    means, sizes = _means(vectors, labels)
    others = paired_products(vectors, photos, means, labels) * sizes[labels] - np.einsum("ij,ij->i", vectors, vectors)
    centrality = np.where(sizes[labels] > 1, others / np.maximum(sizes[labels] - 1, 1), 0)
    merits = (centrality + SCORE_WEIGHT * scores).astype(np.float32)
    best_first = np.lexsort((-merits, labels))
    return Grouping(best_first[np.cumsum(sizes) - sizes][labels], merits)


def _most_stable(rungs: list[Nodes], lengths: NDArray[np.floating]) -> Nodes:
    """A label for each photo, choosing groups by their stability, after the excess of mass in HDBSCAN.

    `rungs` holds, for each rung, the group that each group of the rung before went into.
    On each rung a group earns that rung's length for each photo. It is kept if that beats what its parts earned.
    """
    count = len(rungs[0])
    sizes: NDArray[Any] = np.ones(count)
    earned, best = np.zeros(count), np.zeros(count)
    keeps = []
    for parents, length in zip(rungs, lengths, strict=True):
        children = np.bincount(parents)
        largest = np.lexsort((-sizes, parents))[np.cumsum(children) - children]
        core, sizes = sizes[largest], np.bincount(parents, sizes)
        earned = length * sizes + np.where(sizes <= GROWTH * core, earned[largest], 0)
        parts = np.bincount(parents, best)
        keeps.append(earned > parts)
        best = np.maximum(earned, parts)

    labels, nodes, unused = np.arange(count), np.arange(count), count
    for parents, keep in zip(rungs, keeps, strict=True):
        nodes = parents[nodes]
        labels = np.where(keep[nodes], unused + nodes, labels)
        unused += len(keep)
    return np.unique(labels, return_inverse=True)[1]
