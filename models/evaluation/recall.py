"""Recall at k: how often a scene's own product is among the k whose iconic pictures are nearest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from more_itertools import sliced
from numpy.typing import NDArray

from models.embed import embed
from models.evaluation.pairs import ImageRef, Pair, catalogue
from models.runtime import Model
from processors.search.graph import Vectors

RANKS = (1, 5, 10)
"""The values of k that commands report."""


@dataclass(frozen=True)
class Recall:
    ranks: NDArray[np.int64]
    """For each pair, the place of its product, from 1."""
    products: int

    def at(self, k: int) -> float:
        return float(np.mean(self.ranks <= k))


def rank_products(scenes: Vectors, wanted: Sequence[str], iconics: Vectors, products: Sequence[str]) -> Recall:
    """A product with several pictures stands where its nearest does. A tie counts against the right one."""
    names, of_iconic = np.unique(products, return_inverse=True)
    order = np.argsort(of_iconic, kind="stable")
    gallery, starts = iconics[order].T, np.searchsorted(of_iconic[order], np.arange(len(names)))
    right, ranks = np.searchsorted(names, wanted), []
    for some, columns in zip(sliced(scenes, 256), sliced(right, 256), strict=True):
        nearest = np.maximum.reduceat(some @ gallery, starts, axis=1)
        own = np.take_along_axis(nearest, columns[:, None], axis=1)
        ranks.append(np.count_nonzero(nearest >= own, axis=1))
    return Recall(np.concatenate(ranks), len(names))


def measure_recall(model: Model, pairs: Sequence[Pair]) -> Recall:
    """Every product that the pairs name is a candidate for every scene."""

    def vectors(refs: Sequence[ImageRef]) -> Vectors:
        return np.concatenate([embed(model, [ref.read()]) for ref in refs])

    iconics, products = zip(*catalogue(pairs), strict=True)
    scenes = vectors([pair.scene for pair in pairs])
    return rank_products(scenes, [pair.product for pair in pairs], vectors(iconics), products)
