"""Exact search: the photos of a gallery that are nearest to each query."""

from collections.abc import Iterator, Sequence

import numpy as np
from more_itertools import sliced

from processors.search.graph import Vectors


def best_matches(
    queries: Vectors, gallery: Vectors, excluded: Sequence[int | None], top: int
) -> Iterator[list[tuple[int, int, float]]]:
    """For each query, up to `top` matches, best first: the photo's row, its nearest region, and their cosine.

    `gallery` has the shape (photos, regions, size). `excluded` holds, for each query, a row that must not match it.
    """
    regions = gallery.reshape(-1, gallery.shape[-1]).T
    products = (row for some in sliced(queries, 64) for row in (some @ regions).reshape(len(some), len(gallery), -1))
    for by_region, own in zip(products, excluded, strict=True):
        best = by_region.max(axis=1)
        rows = np.argpartition(-best, min(top, len(best) - 1))[: top + 1].tolist()
        ordered = sorted(set(rows) - {own}, key=lambda row: (-best[row], row))[:top]
        yield [(row, int(by_region[row].argmax()), float(best[row])) for row in ordered]
