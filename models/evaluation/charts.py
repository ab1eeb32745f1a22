"""The charts of an evaluation report, as SVG."""

import io
from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from processors.bootstrap import Array

Line = tuple[Array, Array]


def _chart(title: str, across: str, up: str, lines: Mapping[str, Line], diagonal: bool = False) -> bytes:
    figure = Figure(figsize=(4.4, 4), layout="constrained")
    axes: Axes = figure.subplots()
    for name, (xs, ys) in lines.items():
        axes.plot(xs, ys, "o-" if len(xs) <= 20 else "-", label=name, markersize=4)
    if diagonal:
        axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.legend(fontsize="small")
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _binned(scores: Array, truth: Array) -> Line:
    """The mean score and mean truth of each tenth of the photos, by score."""
    bins = np.array_split(np.argsort(scores), max(2, min(10, len(scores) // 5)))
    return np.array([scores[rows].mean() for rows in bins]), np.array([truth[rows].mean() for rows in bins])


def class_charts(scores: Mapping[str, Array], good: Array) -> Iterator[bytes]:
    roc = {name: roc_curve(good, values)[:2] for name, values in scores.items()}
    yield _chart("ROC", "Bad photos accepted", "Good photos accepted", roc, diagonal=True)
    precision = {name: precision_recall_curve(good, values)[1::-1] for name, values in scores.items()}
    yield _chart("Precision and recall", "Good photos accepted", "Accepted photos that are good", precision)
    binned = {name: _binned(values, good) for name, values in scores.items()}
    yield _chart("Calibration", "Probability", "Share that is good", binned, diagonal=True)


def rating_charts(scores: Mapping[str, Array], ratings: Array) -> Iterator[bytes]:
    binned = {name: _binned(values, ratings) for name, values in scores.items()}
    yield _chart("Rating by score", "Probability", "Mean rating", binned)


def recall_chart(ranks: Mapping[str, Array], products: int) -> bytes:
    ks = np.arange(1, min(products, 20) + 1)
    lines = {name: (ks, (values[:, None] <= ks).mean(0)) for name, values in ranks.items()}
    return _chart("Recall at k", "k", "Scenes whose product is in the first k", lines)
