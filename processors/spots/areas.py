"""The parts of the world that a query can ask about: a box, or a circle round a point."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from processors.record import Latitude, Longitude, Record
from processors.spots.geohash import EARTH_RADIUS, Floats, bounds, cell_degrees, metres_between, unit_vectors


class BoundingBox(Record):
    """As in GeoJSON, a box whose west is greater than its east crosses the 180th meridian."""

    west: Longitude = -180
    south: Latitude = -90
    east: Longitude = 180
    north: Latitude = 90

    @model_validator(mode="after")
    def _is_upright(self) -> Self:
        if self.south > self.north:
            raise ValueError("south must not be greater than north")
        return self

    def touches(self, centres: Floats, precision: int) -> NDArray[np.bool_]:
        """Which of the cells with these centres overlap the box."""
        height, width = cell_degrees(precision)
        latitude, longitude = centres.T
        east_enough, west_enough = longitude + width / 2 >= self.west, longitude - width / 2 <= self.east
        across = east_enough & west_enough if self.west <= self.east else east_enough | west_enough
        return np.asarray(across & (latitude + height / 2 >= self.south) & (latitude - height / 2 <= self.north))


class Circle(Record):
    latitude: Latitude
    longitude: Longitude
    radius: float = Field(gt=0, le=math.pi * EARTH_RADIUS)
    """Metres."""

    def metres_to(self, positions: Floats) -> Floats:
        here = unit_vectors(np.array([[self.latitude, self.longitude]]))
        return np.asarray(metres_between(here, unit_vectors(positions))[0])

    def touches(self, centres: Floats, precision: int) -> NDArray[np.bool_]:
        """Which of the cells with these centres overlap the circle."""
        height, width = cell_degrees(precision)
        latitude, longitude = centres.T
        # A cell's nearest point is on its nearest meridian, as close as it gets to where a great circle from here
        # meets that meridian at a right angle. From the far side of the globe it is one of the two corners.
        turn = (self.longitude - longitude + 180) % 360 - 180
        step = np.clip(turn, -width / 2, width / 2)
        here = math.radians(self.latitude)
        foot = np.degrees(np.arctan2(math.sin(here), math.cos(here) * np.cos(np.radians(turn - step))))
        south, north = latitude - height / 2, latitude + height / 2
        rows = (np.clip(foot, south, north), south, north)
        nearest = np.min([self.metres_to(np.stack([row, longitude + step], 1)) for row in rows], axis=0)
        return np.asarray(nearest <= self.radius)


Area = BoundingBox | Circle


def box_around(cells: Sequence[str]) -> BoundingBox:
    """The smallest box that holds these cells, which lie within half a turn of the first."""
    west, south, east, north = np.array([bounds(cell) for cell in cells]).T
    turned = (west - west[0] + 180) % 360
    return BoundingBox(west=west[turned.argmin()], south=south.min(), east=east[turned.argmax()], north=north.max())
