"""Platt scaling: turning a raw score into a probability."""

import numpy as np
from numpy.typing import ArrayLike

from models.manifest import Logistic


def calibrate(weights: Logistic, scores: ArrayLike, good: ArrayLike) -> Logistic:
    """The same mix of the three raw `scores`, scaled and shifted so that 0.5 parts equally large classes."""
    from sklearn.linear_model import LogisticRegression

    mix = np.array([weights.technical, weights.appeal, weights.camera])
    fit = LogisticRegression(class_weight="balanced").fit(np.asarray(scores)[:, :3] @ mix[:, None], good)
    # A few unlucky photos must not turn the ranking upside down.
    technical, appeal, camera = (max(fit.coef_[0, 0], 0.05) * mix).round(4).tolist()
    return Logistic(technical=technical, appeal=appeal, camera=camera, offset=round(float(fit.intercept_[0]), 4))
