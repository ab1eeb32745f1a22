"""Confidence intervals by the percentile bootstrap."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from processors.record import Record

Array = NDArray[Any]


def bootstrap(measure: Callable[[Array], Any], count: int, resamples: int = 1000) -> Array:
    """`measure` of all `count` row numbers, then of each resample. Every call draws the same, so results are paired."""
    random = np.random.default_rng(0)
    resampled = (measure(random.integers(count, size=count)) for _ in range(resamples))
    return np.array([measure(np.arange(count)), *resampled])


class Estimate(Record):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, measures: Array) -> "Estimate":
        """From one measure's `bootstrap`. Resamples on which it is undefined (NaN) are left out."""
        low, high = np.nanpercentile(measures[1:], [2.5, 97.5])
        return cls(value=measures[0], low=low, high=high)

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"
