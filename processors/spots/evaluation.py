"""How often, and how high, each recommender ranks a cell that was hidden from it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from processors.bootstrap import Estimate, bootstrap
from processors.errors import InputError
from processors.record import Record
from processors.settings import SpotSettings
from processors.spots.geohash import Floats, cell_metres
from processors.spots.methods import DEFAULT, fit
from processors.spots.ratings import Visits, hold_out

BASELINE = "pop-all"
USE_DELTA = (DEFAULT, "svd-1-vr", "svd-5-vr")
RESAMPLES = 2000
SWEEP = (0, 0.75, 1, 1.5, 2, 3, 4)
"""Multiples of a delta that suits the cell size: 200 m at length 7."""


class Result(Record):
    method: str
    delta: float
    k: int
    users: int
    hit_rate: Estimate
    reciprocal_rank: Estimate
    """The average reciprocal hit rank: 1/rank, or 0 past rank k."""
    discounted_gain: Estimate
    """The average of 1/log2(1 + rank), or 0 past rank k."""
    lift: Estimate | None
    """The hit rate over that of pop-all, on the same users. None where pop-all has too few hits to divide by."""


def evaluate(
    visits: Visits, methods: Iterable[str], settings: SpotSettings, k: int, seeds: Sequence[object]
) -> Iterator[Result]:
    """Each seed is one split. A hidden cell that falls below the privacy floor counts as a miss."""
    if not any(len(cells) > 1 for cells in visits.values()):
        raise InputError("no user has photos in two cells, so there is nothing to hold out")
    baseline = _resample(_gains(visits, BASELINE, settings, k, seeds))
    for method in methods:
        gains = _gains(visits, method, settings, k, seeds)
        means = _resample(gains)
        yield Result(
            method=method,
            delta=settings.delta,
            k=k,
            users=len(gains),
            hit_rate=Estimate.of(means[:, 0]),
            reciprocal_rank=Estimate.of(means[:, 1]),
            discounted_gain=Estimate.of(means[:, 2]),
            lift=Estimate.of(means[:, 0] / baseline[:, 0]) if baseline[:, 0].all() else None,
        )


def sweep(
    visits: Visits, methods: Sequence[str], settings: SpotSettings, k: int, seeds: Sequence[object]
) -> Iterator[Result]:
    """Evaluate each delta of `SWEEP` on validation cells, which are drawn once the first seed's test cells are gone."""
    remaining, _ = hold_out(visits, seeds[0])
    if not any(len(cells) > 1 for cells in remaining.values()):
        raise InputError("a sweep needs users with photos in three cells: one to test, one to validate, one to learn")
    usual = 200 * cell_metres(settings.precision) / cell_metres(7)
    for factor in SWEEP:
        trial = settings.model_copy(update={"delta": float(round(usual * factor))})
        yield from evaluate(remaining, methods, trial, k, [f"validation {seed}" for seed in seeds])


def _gains(visits: Visits, method: str, settings: SpotSettings, k: int, seeds: Sequence[object]) -> Floats:
    """A row for each user: their hit, reciprocal rank and discounted gain, averaged over the splits."""
    ranks = defaultdict(list)
    for seed in seeds:
        remaining, hidden = hold_out(visits, seed)
        recommend = fit(method, remaining, settings)
        for user, cell in hidden.items():
            cells = recommend(user, k)
            ranks[user].append(cells.index(cell) + 1 if cell in cells else np.inf)
    table = np.array([ranks[user] for user in sorted(ranks)], float)
    return np.stack([np.isfinite(table).mean(1), (1 / table).mean(1), (1 / np.log2(1 + table)).mean(1)], 1)


def _resample(gains: Floats) -> Floats:
    return bootstrap(lambda users: gains[users].mean(0), len(gains), RESAMPLES)


def plot_sweep(results: Sequence[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for method in dict.fromkeys(result.method for result in results):
        rates = [(r.delta, r.hit_rate.value, r.hit_rate.low, r.hit_rate.high) for r in results if r.method == method]
        deltas, values, lows, highs = zip(*rates, strict=True)
        (line,) = axes.plot(deltas, values, "o-" if method in USE_DELTA else "--", label=method)
        axes.fill_between(deltas, lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.set(xlabel="Δ (metres)", ylabel=f"Hit rate at {results[0].k}", title="Validation cells, with 95% intervals")
    axes.set_ylim(bottom=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=150)
