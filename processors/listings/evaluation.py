"""How verdicts compare with labels: by threshold, by feature, and the best threshold for each numeric feature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from processors.errors import InputError
from processors.listings.classifier import Verdict
from processors.listings.features import MEANINGS, Quantities
from processors.record import Record

THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
MIN_FOR_TUNING = 20


class Case(Record):
    """A listing's true label, with the verdict that was made without it."""

    event: bool
    probability: float
    features: dict[str, bool] = Field(default_factory=dict)
    quantities: Quantities = Quantities()
    weight: float = 1
    """How many listings it stands for: more than one if it was drawn at random from the unflagged."""

    @classmethod
    def of(cls, verdict: Verdict, event: bool, weight: float = 1) -> "Case":
        probability, features, quantities = verdict.event_probability, verdict.features, verdict.quantities
        return cls(event=event, probability=probability, features=features, quantities=quantities, weight=weight)


class Rule(Record):
    """How one yes-or-no rule does, on the cases in which it is known."""

    name: str
    threshold: float | None = None
    matches: int
    precision: float | None
    recall: float | None
    false_positive_rate: float | None


class Report(Record):
    events: int
    businesses: int
    average_precision: float | None
    calibration_error: float
    """The mean gap between probability and share of events, over ten bins."""
    thresholds: tuple[Rule, ...]
    features: tuple[Rule, ...]
    tuned: tuple[Rule, ...]
    """For each numeric feature's setting, the value that best separates the labels (Youden's J)."""


def _average_precision(events: NDArray[np.bool_], chances: NDArray[Any], weights: NDArray[Any]) -> float:
    """As scikit-learn defines it. That library would double the API's memory."""
    _, rank = np.unique(-chances, return_inverse=True)
    hits, everything = np.bincount(rank, weights * events), np.bincount(rank, weights)
    return float(hits @ (hits.cumsum() / everything.cumsum()) / hits.sum())


def evaluate(cases: Sequence[Case], threshold: float) -> Report:
    if not cases:
        raise InputError("There is nothing to evaluate yet: no listing has a label or a decision.")
    events, weights = np.array([case.event for case in cases]), np.array([case.weight for case in cases])
    chances = np.array([case.probability for case in cases])
    gaps = np.bincount(np.minimum(chances * 10, 9).astype(int), weights * (chances - events))
    both = events.any() and not events.all()

    def rule(name: str, says: NDArray[Any], known: Any = slice(None), cut: float | None = None) -> Rule:
        says, truth, weight = says[known], events[known], weights[known]

        def share(part: NDArray[np.bool_], whole: NDArray[np.bool_]) -> float | None:
            return float(weight[part & whole].sum() / weight[whole].sum()) if whole.any() else None

        rates = {"precision": share(truth, says), "recall": share(says, truth)}
        return Rule(name=name, threshold=cut, matches=int(says.sum()), false_positive_rate=share(says, ~truth), **rates)

    features, tuned = [], []
    for name in MEANINGS:
        values = np.array([case.features.get(name) for case in cases], float)
        if not np.isnan(values).all():
            features.append(rule(name, values == 1, ~np.isnan(values)))
    for name in Quantities.model_fields:
        values = np.array([getattr(case.quantities, name) for case in cases], float)
        known = ~np.isnan(values)
        if min((known & events).sum(), (known & ~events).sum()) >= MIN_FOR_TUNING:
            cuts = np.unique(np.maximum(1, np.ceil(np.quantile(values[known], np.linspace(0, 1, 101)))))
            rules = [rule(name, values <= c if name == "bunched_days" else values >= c, known, c) for c in cuts]
            tuned.append(max(rules, key=lambda r: (r.recall or 0) - (r.false_positive_rate or 0)))
    return Report(
        events=int(events.sum()),
        businesses=int((~events).sum()),
        average_precision=_average_precision(events, chances, weights) if both else None,
        calibration_error=np.abs(gaps).sum() / weights.sum(),
        thresholds=tuple(rule("flagged", chances >= cut, cut=cut) for cut in sorted({*THRESHOLDS, threshold})),
        features=tuple(features),
        tuned=tuple(tuned),
    )
