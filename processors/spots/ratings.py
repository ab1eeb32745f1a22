"""One user's ratings of cells, after Kaya and Bridge: frequencies, virtual ratings and the two scales."""

from bisect import bisect_right
from collections.abc import Mapping
from hashlib import blake2b

from processors.record import Record
from processors.spots.geohash import reach

Frequencies = Mapping[str, int]
"""A user's count of photos in each cell."""
Visits = Mapping[str, Frequencies]
"""The frequencies of every user."""


class Rating(Record):
    cell: str
    photos: int
    """The real rating: the user's photos in the cell. 0 where the rating is only virtual."""
    value: float
    """The largest rating that arrived in the cell, its own included."""
    unit: float
    """The value on the scale (0, 1]."""
    stars: int
    """The value on the scale 1 to 5."""


def with_virtual(frequencies: Frequencies, delta: float) -> dict[str, float]:
    """Each frequency f gives f·(1 - d/delta) to the cells d metres away, and the largest rating in a cell stands."""
    ratings: dict[str, float] = {}
    for source, frequency in frequencies.items():
        for cell, weight in reach(source, delta):
            if frequency * weight > ratings.get(cell, 0):
                ratings[cell] = frequency * weight
    return ratings


def unit_scale(ratings: Mapping[str, float]) -> dict[str, float]:
    largest = max(ratings.values(), default=1)
    return {cell: value / largest for cell, value in ratings.items()}


def five_scale(ratings: Mapping[str, float]) -> dict[str, int]:
    """Celma's scale: 5, less one for each whole fifth of the user's cells that are rated higher."""
    ordered = sorted(ratings.values())
    count = len(ordered)
    return {cell: 5 - 5 * (count - bisect_right(ordered, value)) // count for cell, value in ratings.items()}


def describe(frequencies: Frequencies, values: Mapping[str, float], page: slice = slice(None)) -> list[Rating]:
    """A user's ratings on every scale, highest first."""
    unit, stars = unit_scale(values), five_scale(values)
    return [
        Rating(cell=cell, photos=frequencies.get(cell, 0), value=values[cell], unit=unit[cell], stars=stars[cell])
        for cell in sorted(values, key=lambda cell: (-values[cell], cell))[page]
    ]


def shuffle_key(*parts: object) -> bytes:
    """A random sort key that is the same on every machine and for any order of the input."""
    return blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()


def hold_out(visits: Visits, seed: object) -> tuple[dict[str, Frequencies], dict[str, str]]:
    """The visits that remain, and the cell taken from each user who has two or more.

    The cell goes with all its photos, before anything is derived: its virtual ratings would point straight at it.
    """
    several = {user: cells for user, cells in visits.items() if len(cells) > 1}
    hidden = {user: min(cells, key=lambda cell: shuffle_key(seed, user, cell)) for user, cells in several.items()}
    remaining: dict[str, Frequencies] = {
        user: {cell: count for cell, count in cells.items() if cell != hidden.get(user)}
        for user, cells in visits.items()
    }
    return remaining, hidden
