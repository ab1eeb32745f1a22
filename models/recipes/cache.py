"""Slow results, kept on disk in many small files so that an interrupted run resumes."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

Array = NDArray[Any]
Rows = list[dict[str, Any]]
"""One for each view: its `name`, and what was computed."""
SHARD = 256


def read_column(cache: Path, column: str) -> Iterator[Array]:
    return (np.load(path)[column] for path in sorted(cache.glob("*.npz")))


def read_cache(cache: Path, column: str) -> dict[str, Array]:
    names, values = (chain.from_iterable(read_column(cache, each)) for each in ("name", column))
    return dict(zip(map(str, names), values, strict=True))


def fill_cache(
    cache: Path, names: Sequence[str], start: Callable[[], Callable[[list[str]], Rows]], batch: int, threads: int
) -> None:
    """`start` is called only if some of `names` are missing. It gives the function that computes a batch of them."""
    cache.mkdir(parents=True, exist_ok=True)
    known = set(chain.from_iterable(read_column(cache, "name")))
    if not (missing := [name for name in names if name not in known]):
        return
    compute = start()
    with ThreadPoolExecutor(threads) as pool:
        for number, shard in enumerate(chunked(missing, SHARD)):
            rows = list(chain.from_iterable(pool.map(compute, chunked(shard, batch))))
            partial = cache / f"{uuid.uuid4().hex}.partial"
            with partial.open("wb") as file:
                np.savez(file, allow_pickle=False, **{column: [row[column] for row in rows] for column in rows[0]})
            partial.rename(partial.with_suffix(".npz"))
            print(f"{cache.name}: {number * SHARD + len(shard):,} of {len(missing):,}", flush=True)
