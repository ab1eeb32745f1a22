"""How well scores agree with people, with bootstrap confidence intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from processors.record import Record

Array = NDArray[Any]
Statistic = Callable[[Array, Array], float]
"""Of scores and of the truth. NaN where it is undefined."""
RESAMPLES = 1000


class Estimate(Record):
    value: float
    low: float
    """With `high`, the 95% interval."""
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def auc(scores: Array, good: Array) -> float:
    """The chance that a good photo outscores a bad one. A tie counts half."""
    good = good.astype(bool)
    if good.all() or not good.any():
        return np.nan
    return float((rankdata(scores)[good].mean() - (good.sum() + 1) / 2) / (~good).sum())


def rank_correlation(scores: Array, ratings: Array) -> float:
    """Spearman's. Scores that are all equal have no correlation."""
    if np.ptp(ratings) == 0:
        return np.nan
    return float(np.corrcoef(rankdata(scores), rankdata(ratings))[0, 1]) if np.ptp(scores) else 0.0


def share(hits: Array, _: Array) -> float:
    return float(hits.mean())


def estimate(statistic: Statistic, scores: Array, truth: Array, baseline: Array | None = None) -> Estimate:
    """With a `baseline`, the gain over it. Both are measured on the same resamples, which narrows the interval."""

    def measure(rows: Array) -> float:
        return statistic(scores[rows], truth[rows]) - (
            0 if baseline is None else statistic(baseline[rows], truth[rows])
        )

    rng = np.random.default_rng(0)
    resampled = [measure(rng.integers(len(truth), size=len(truth))) for _ in range(RESAMPLES)]
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return Estimate(value=measure(np.arange(len(truth))), low=low, high=high)


def worst_mistakes(scores: Array, truth: Array, count: int) -> tuple[list[int], list[int]]:
    """The photos that the model ranks furthest above where people do, and furthest below."""
    places = rankdata(scores)
    gap = places - places.clip(rankdata(truth, "min"), rankdata(truth, "max"))
    order = np.argsort(gap, kind="stable").tolist()
    return [at for at in reversed(order) if gap[at] > 0][:count], [at for at in order if gap[at] < 0][:count]
