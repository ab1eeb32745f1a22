"""Every recommender behind one call: ours, and those of Kaya and Bridge's paper."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from processors.settings import SpotSettings
from processors.spots.catalogue import SpotCatalogue, favourites
from processors.spots.geohash import Floats, centres, unit_vectors
from processors.spots.ratings import Visits, five_scale, unit_scale, with_virtual
from processors.spots.recommender import Recommender
from processors.spots.svd import factorise

Recommend = Callable[[str, int], list[str]]
"""From a user and a count to that many cells, best first."""
Scorer = Callable[[str], Floats]
RatingScale = Callable[[Mapping[str, float]], Mapping[str, float]]


def _pop_all(visits: Visits, catalogue: SpotCatalogue) -> Scorer:
    return lambda user: catalogue.users


def _pop_h(visits: Visits, catalogue: SpotCatalogue) -> Scorer:
    fans = Counter(cell for cells in visits.values() for cell, stars in five_scale(cells).items() if stars >= 4)
    scores = np.array([fans[cell] for cell in catalogue.cells], float)
    return lambda user: scores


def _home(visits: Visits, catalogue: SpotCatalogue) -> Scorer:
    """Nobody states a home, so it is the user's most photographed cell."""
    return lambda user: catalogue.vectors @ unit_vectors(centres(favourites(visits[user])))[0]


def _svd(visits: Visits, catalogue: SpotCatalogue, scale: RatingScale, virtual: bool) -> Scorer:
    delta = catalogue.delta if virtual else 0
    ratings = {user: scale(with_virtual(cells, delta)) for user, cells in visits.items()}
    return factorise(ratings, catalogue.cells)


PAPER: dict[str, Callable[[Visits, SpotCatalogue], Scorer]] = {
    "pop-all": _pop_all,
    "pop-h": _pop_h,
    "home": _home,
    "svd-1": partial(_svd, scale=unit_scale, virtual=False),
    "svd-5": partial(_svd, scale=five_scale, virtual=False),
    "svd-1-vr": partial(_svd, scale=unit_scale, virtual=True),
    "svd-5-vr": partial(_svd, scale=five_scale, virtual=True),
}
DEFAULT = "blend"
METHODS = (DEFAULT, *PAPER)


def fit(method: str, visits: Visits, settings: SpotSettings) -> Recommend:
    """Under every method a user with no photos gets the popular spots, and nobody a cell that they photographed."""
    if method == DEFAULT:
        recommender = Recommender.fit(visits, settings)
        return lambda user, count: [found.cell for found in recommender.suggest(visits.get(user, {}), count)]
    catalogue = SpotCatalogue.of(visits, settings)
    score = PAPER[method](visits, catalogue)
    return lambda user, count: catalogue.best(
        score(user) if visits.get(user) else catalogue.users, visits.get(user, {}), count
    )
