import math

import numpy as np
import pygeohash
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from processors.settings import SpotSettings
from processors.spots.areas import BoundingBox, Circle
from processors.spots.geohash import MAX_REACH, bounds, cell_of, centre, centres, reach
from processors.spots.ratings import describe, five_scale, unit_scale, with_virtual

TOWER = cell_of(43.7230, 10.3966, 7)
EAST = pygeohash.get_adjacent(TOWER, "right")
latitudes = st.floats(-90, 90) | st.sampled_from([90, -90, 89.9995, -89.99, 0])
longitudes = st.floats(-180, 180) | st.sampled_from([180, -180, 179.9995, 0])
seeded = settings(derandomize=True, max_examples=60, deadline=None)


def test_a_virtual_rating_falls_in_a_straight_line_to_nothing_at_delta():
    ratings = with_virtual({TOWER: 4}, 200)
    assert ratings[TOWER] == 4
    assert ratings[EAST] == pytest.approx(4 * (1 - 110.35 / 200), abs=0.01)
    assert len(ratings) == 9
    assert with_virtual({TOWER: 4}, 0) == {TOWER: 4}


def test_the_largest_rating_stands_even_over_a_real_one():
    ratings = with_virtual({TOWER: 10, EAST: 1}, 200)
    assert ratings[TOWER] == 10
    assert ratings[EAST] == with_virtual({TOWER: 10}, 200)[EAST] > 1


@seeded
@given(st.floats(-85, 85), longitudes, st.sampled_from([120, 200, 450]))
def test_a_rating_reaches_exactly_the_cells_within_delta(latitude, longitude, delta):
    cell = cell_of(latitude, longitude, 7)
    y, x = centre(cell)
    step = 180 / 2**17
    columns = range(-MAX_REACH, MAX_REACH + 1)
    grid = {cell_of(y + i * step, (x + j * step + 180) % 360 - 180, 7) for i in range(-4, 5) for j in columns}
    metres = {other: pygeohash.geohash_haversine_distance(cell, other) for other in grid}
    expected = {other: 1 - d / delta for other, d in metres.items() if d < delta}
    assert dict(reach(cell, delta)) == pytest.approx(expected, abs=1e-4)


@seeded
@given(latitudes, longitudes)
def test_reach_is_mutual_and_bounded_everywhere(latitude, longitude):
    cell = cell_of(latitude, longitude, 7)
    around = reach(cell, 200)
    assert len(dict(around)) == len(around) <= 3 * (2 * MAX_REACH + 1)
    assert all(0 < weight <= 1 and dict(reach(other, 200))[cell] == weight for other, weight in around)


def test_ratings_cross_the_180th_meridian():
    assert cell_of(-16.8, 180, 7) == cell_of(-16.8, -180, 7)
    assert cell_of(-16.8, -179.9999, 7) in with_virtual({cell_of(-16.8, 179.9999, 7): 1}, 200)


def test_the_scales():
    ten = {str(count): count for count in range(10, 0, -1)}
    assert list(five_scale(ten).values()) == [5, 5, 4, 4, 3, 3, 2, 2, 1, 1]
    assert five_scale({"a": 9, "b": 1, "c": 1}) == {"a": 5, "b": 4, "c": 4}
    assert five_scale({"a": 1}) == {"a": 5}
    assert unit_scale({"a": 8, "b": 2}) == {"a": 1, "b": 0.25}
    assert describe({}, {}) == []


def test_a_described_rating_says_whether_it_is_real():
    first, *rest = describe({TOWER: 2}, with_virtual({TOWER: 2}, 200))
    assert (first.cell, first.photos, first.unit, first.stars) == (TOWER, 2, 1, 5)
    assert {rating.photos for rating in rest} == {0}


def test_a_delta_that_would_reach_thousands_of_cells_is_refused():
    with pytest.raises(ValidationError, match="at most 1000 m"):
        SpotSettings(delta=5000)


def test_a_box_may_cross_the_180th_meridian():
    places = centres(cell_of(-16.8, longitude, 7) for longitude in (179.5, -179.5, 0))
    assert BoundingBox(west=179, south=-17, east=-179, north=-16).touches(places, 7).tolist() == [True, True, False]
    assert BoundingBox(west=-179, south=-17, east=179, north=-16).touches(places, 7).tolist() == [False, False, True]


@seeded
@given(latitudes, longitudes, latitudes, longitudes, st.integers(1, 7))
def test_a_circle_touches_a_cell_from_the_distance_of_its_nearest_point(y, x, latitude, longitude, precision):
    cell = cell_of(latitude, longitude, precision)
    west, south, east, north = bounds(cell)
    grid = np.stack(np.meshgrid(np.linspace(south, north, 60), np.linspace(west, east, 60)), -1).reshape(-1, 2)
    nearest = Circle(latitude=y, longitude=x, radius=1).metres_to(grid).min()
    slack = math.hypot(north - south, east - west) / 59 * 112_000

    def touches(radius):
        return Circle(latitude=y, longitude=x, radius=min(radius, 20_015_114)).touches(centres([cell]), precision)[0]

    assert touches(nearest + 1)
    assert nearest <= slack or not touches(nearest - slack)
