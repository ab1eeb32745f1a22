"""McFadden's conditional logit: the weights under which the options that were chosen are likeliest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from processors.spots.geohash import Floats

PRIOR_PRECISION = 25.0
"""Before any data, each weight is taken to lie within about 0.2 of its prior."""
MAX_STEP = 0.5


class Choice(NamedTuple):
    options: NDArray[np.float32]
    """One row of signals an option."""
    chosen: int


def fit_weights(choices: Sequence[Choice], prior: Floats) -> Floats:
    """Newton's method on the posterior, which is concave. With no choices the answer is the prior."""
    weights = prior.copy()
    for _ in range(12):
        slope = PRIOR_PRECISION * (prior - weights)
        curvature = PRIOR_PRECISION * np.eye(len(prior))
        for options, chosen in choices:
            scores = options @ weights
            chances = np.exp(scores - scores.max())
            chances /= chances.sum()
            centred = options - chances @ options
            slope += centred[chosen]
            curvature += (centred.T * chances) @ centred
        step = np.linalg.solve(curvature, slope)
        size = np.abs(step).max()
        weights += step * MAX_STEP / max(size, MAX_STEP)
        if size < 0.01:
            break
    return weights
