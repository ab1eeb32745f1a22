"""Every recommender behind one call: ours, and those of Kaya and Bridge's paper."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from processors.settings import SpotSettings
from processors.spots.atlas import Atlas, favourites
from processors.spots.blend import Blend
from processors.spots.geohash import Floats, centres, unit_vectors
from processors.spots.ratings import Visits, five_scale, unit_scale, with_virtual
from processors.spots.svd import factorise

Recommender = Callable[[str, int], list[str]]
"""From a user and a count to that many cells, best first."""
Scorer = Callable[[str], Floats]
Scale = Callable[[Mapping[str, float]], Mapping[str, float]]


def _pop_all(visits: Visits, atlas: Atlas) -> Scorer:
    return lambda user: atlas.users


def _pop_h(visits: Visits, atlas: Atlas) -> Scorer:
    fans = Counter(cell for cells in visits.values() for cell, stars in five_scale(cells).items() if stars >= 4)
    scores = np.array([fans[cell] for cell in atlas.cells], float)
    return lambda user: scores


def _home(visits: Visits, atlas: Atlas) -> Scorer:
    """Nobody states a home, so it is the user's most photographed cell."""
    return lambda user: atlas.vectors @ unit_vectors(centres(favourites(visits[user])))[0]


def _svd(visits: Visits, atlas: Atlas, scale: Scale, virtual: bool) -> Scorer:
    delta = atlas.delta if virtual else 0
    return factorise({user: scale(with_virtual(cells, delta)) for user, cells in visits.items()}, atlas.cells).predict


PAPER: dict[str, Callable[[Visits, Atlas], Scorer]] = {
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


def fit(method: str, visits: Visits, settings: SpotSettings) -> Recommender:
    """Under every method a user with no photos gets the popular spots, and nobody a cell that they photographed."""
    if method == DEFAULT:
        blend = Blend.fit(visits, settings)
        return lambda user, count: [found.cell for found in blend.suggest(visits.get(user, {}), count)]
    atlas = Atlas.of(visits, settings)
    score = PAPER[method](visits, atlas)
    return lambda user, count: atlas.best(score(user) if visits.get(user) else atlas.users, visits.get(user, {}), count)
