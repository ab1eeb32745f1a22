"""Koren's biased matrix factorisation, known as SVD: a rating is a mean, two biases and a product of factors."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from processors.spots.geohash import Floats

FACTORS = 20
EPOCHS = 20
RATE = 0.005
PENALTY = 0.02
BATCH = 128


def factorise(ratings: Mapping[str, Mapping[str, float]], wanted: Sequence[str]) -> Callable[[str], Floats]:
    """Seeded stochastic gradient descent on every rating. The result predicts a user's ratings of the wanted cells."""
    users = {user: row for row, user in enumerate(sorted(ratings))}
    cells = {cell: column for column, cell in enumerate(wanted)}
    entries = [
        (row, cells.setdefault(cell, len(cells)), value)
        for user, row in users.items()
        for cell, value in sorted(ratings[user].items())
    ]
    table = np.array(entries, float).reshape(-1, 3)
    rows, columns, values = table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2]
    mean = values.mean() if entries else 0.0
    random = np.random.default_rng(0)
    user_bias, cell_bias = np.zeros(len(users)), np.zeros(len(cells))
    user_factors, cell_factors = (random.normal(0, 0.01, (len(side), FACTORS)) for side in (users, cells))
    for _ in range(EPOCHS):
        for batch in np.array_split(random.permutation(len(values)), len(values) // BATCH + 1):
            u, c = rows[batch], columns[batch]
            p, q = user_factors[u], cell_factors[c]
            error = values[batch] - mean - user_bias[u] - cell_bias[c] - (p * q).sum(1)
            np.add.at(user_bias, u, RATE * (error - PENALTY * user_bias[u]))
            np.add.at(cell_bias, c, RATE * (error - PENALTY * cell_bias[c]))
            _add_rows(user_factors, u, RATE * (error[:, None] * q - PENALTY * p))
            _add_rows(cell_factors, c, RATE * (error[:, None] * p - PENALTY * q))
    base, factors = mean + cell_bias[: len(wanted)], cell_factors[: len(wanted)]
    return lambda user: base + user_bias[users[user]] + factors @ user_factors[users[user]]


def _add_rows(factors: Floats, rows: NDArray[np.intp], steps: Floats) -> None:
    # np.add.at is several times faster on one axis than on two.
    np.add.at(factors.ravel(), (rows[:, None] * FACTORS + np.arange(FACTORS)).ravel(), steps.ravel())
