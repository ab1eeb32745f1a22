"""Geohash cells on the sphere: their centres, bounds, distances and neighbours."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pygeohash
from numpy.typing import NDArray

EARTH_RADIUS = 6_371_008.8
"""The mean radius in metres. Distances on this sphere are within 0.6% of those on the WGS 84 ellipsoid."""
MAX_REACH = 32
"""Columns on each side that a rating reaches. Cells narrow to nothing at a pole, where 262,144 of length 7 meet."""

Floats = NDArray[np.float64]


def cell_of(latitude: float, longitude: float, precision: int) -> str:
    # 180° east and 180° west are one meridian.
    return pygeohash.encode(latitude, -180.0 if longitude == 180 else longitude, precision)


def centre(cell: str) -> tuple[float, float]:
    """Latitude and longitude."""
    exact = pygeohash.decode_exactly(cell)
    return exact.latitude, exact.longitude


def bounds(cell: str) -> tuple[float, float, float, float]:
    """West, south, east and north, the order of GeoJSON."""
    latitude, longitude, up, across = pygeohash.decode_exactly(cell)
    return longitude - across, latitude - up, longitude + across, latitude + up


def cell_degrees(precision: int) -> tuple[float, float]:
    """A cell's height and width."""
    bits = 5 * precision
    return 180 / 2 ** (bits // 2), 360 / 2 ** (bits - bits // 2)


def cell_metres(precision: int) -> float:
    """The side of a square as large as a cell on the equator."""
    return math.radians(math.sqrt(math.prod(cell_degrees(precision)))) * EARTH_RADIUS


def centres(cells: Iterable[str]) -> Floats:
    """One row of latitude and longitude a cell."""
    return np.array([centre(cell) for cell in cells], dtype=np.float64).reshape(-1, 2)


def unit_vectors(positions: Floats) -> Floats:
    """Rows of latitude and longitude as points on the unit sphere, which has no seam and no special pole."""
    latitude, longitude = np.radians(positions).T
    return np.stack([np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], 1)


def metres_between(these: Floats, those: Floats) -> Floats:
    """The great-circle distance from each of these unit vectors to each of those, to about 0.1 m."""
    return arc_metres(np.sqrt(np.clip(2 - 2 * these @ those.T, 0, 4)))


def arc_metres(chords: Floats) -> Floats:
    """Straight distances between unit vectors, as metres along the ground."""
    return np.asarray(2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / 2, 1)))


@lru_cache(maxsize=4096)
def _stencil(latitude: float, precision: int, delta: float) -> tuple[tuple[float, float, float], ...]:
    """Latitude, offset in longitude and weight of the cells round any cell at this latitude."""
    height, width = cell_degrees(precision)
    rows = int(math.degrees(delta / EARTH_RADIUS) / height)
    found = []
    for other in (latitude + row * height for row in range(-rows, rows + 1)):
        if abs(other) > 90:
            continue
        # The haversine formula, written so that it gives the same bits from either end.
        along = math.sin(math.radians(abs(other - latitude)) / 2) ** 2
        shrink = math.cos(math.radians(latitude)) * math.cos(math.radians(other))
        for column in range(MAX_REACH + 1):
            across = shrink * math.sin(math.radians(column * width) / 2) ** 2
            metres = 2 * EARTH_RADIUS * math.asin(math.sqrt(along + across))
            if metres >= delta:
                break
            if column or other != latitude:
                found += [(other, offset * width, 1 - metres / delta) for offset in {column, -column}]
    return tuple(found)


@lru_cache(maxsize=4096)
def reach(cell: str, delta: float) -> tuple[tuple[str, float], ...]:
    """The cell and those whose centres lie within `delta` metres of its own, each with its weight 1 - d/delta."""
    latitude, longitude = centre(cell)
    around = (
        (pygeohash.encode(other, (longitude + offset + 180) % 360 - 180, len(cell)), weight)
        for other, offset, weight in _stencil(latitude, len(cell), delta)
    )
    return ((cell, 1.0), *around)
