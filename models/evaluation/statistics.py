"""How well scores agree with people, with bootstrap confidence intervals."""

from collections.abc import Callable

import numpy as np
from scipy.stats import mannwhitneyu, rankdata, spearmanr

from processors.bootstrap import Array, Estimate, bootstrap

Statistic = Callable[[Array, Array], Array]
"""Of scores and the truth, with photos along the last axis: one value for each row of scores, NaN if undefined."""


def auc(scores: Array, good: Array) -> Array:
    """The chance that a good photo outscores a bad one. A tie counts half."""
    good = good.astype(bool)
    if good.all() or not good.any():
        return np.full(scores.shape[:-1], np.nan)
    # Mann and Whitney's U counts those pairs. `roc_auc_score` agrees, but is too slow to call on every resample.
    wins = mannwhitneyu(scores[..., good], scores[..., ~good], axis=-1, method="asymptotic").statistic
    return np.asarray(wins / (good.sum() * (~good).sum()))


def rank_correlation(scores: Array, ratings: Array) -> Array:
    """Spearman's. It is 0 for scores that are all equal, and undefined for such ratings."""
    if np.ptp(ratings) == 0:
        return np.full(scores.shape[:-1], np.nan)
    return np.apply_along_axis(lambda row: spearmanr(row, ratings).statistic if np.ptp(row) else 0.0, -1, scores)


def share(hits: Array, _: Array) -> Array:
    return np.asarray(hits.mean(-1))


def resample(statistic: Statistic, scores: Array, truth: Array) -> Array:
    """The statistic's `bootstrap` over the photos. The difference of two gives the interval of a gain."""
    return bootstrap(lambda photos: statistic(scores[..., photos], truth[photos]), len(truth))


def estimate(statistic: Statistic, scores: Array, truth: Array) -> Estimate:
    return Estimate.of(resample(statistic, scores, truth))


def worst_mistakes(scores: Array, truth: Array, count: int) -> tuple[list[int], list[int]]:
    """The photos that the model ranks furthest above where people do, and furthest below."""
    places = rankdata(scores)
    gap = places - places.clip(rankdata(truth, "min"), rankdata(truth, "max"))
    order = np.argsort(gap, kind="stable").tolist()
    return [at for at in reversed(order) if gap[at] > 0][:count], [at for at in order if gap[at] < 0][:count]
