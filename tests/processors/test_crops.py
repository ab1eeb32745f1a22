import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from processors.attention import pack_attention
from processors.images.crops import MAX_SIDE, Composition, Frame, best_crop


def looking_at(row, column):
    logits = np.zeros((14, 14))
    logits[row, column] = 12
    return pack_attention(logits)


def test_a_crop_follows_where_people_look_unless_a_person_chose_a_focus():
    sign = Composition(1200, 1400, looking_at(1, 7))
    x, y, width, height = best_crop(sign, 3, 1)[0]
    assert (x, width, height) == (0, 1200, 400) and y <= 100
    assert best_crop(sign._replace(focus=(0.5, 0.9)), 3, 1)[0] == (0, 1000, 1200, 400)
    assert best_crop(Composition(1200, 1400), 3, 1)[0] == (0, 500, 1200, 400)


@pytest.mark.parametrize(
    ("photo", "fits"),
    [
        (Composition(4000, 3000), True),
        (Composition(3000, 4000), False),
        (Composition(3000, 4000, looking_at(3, 3)), True),
        (Composition(1000, 400), False),
    ],
)
def test_a_banner_fits_a_photo_that_keeps_its_subject_and_is_not_enlarged(photo, fits):
    assert Frame(width=1200, height=400).fits(photo) == fits


SIDES = st.integers(1, 65535) | st.integers(1, 20)
ASKED = st.none() | st.integers(1, MAX_SIDE)


@given(SIDES, SIDES, ASKED, ASKED, st.integers(0, 13), st.none() | st.tuples(st.floats(0, 1), st.floats(0, 1)))
def test_any_crop_lies_inside_its_photo_and_spans_one_side(width, height, wide, high, cell, focus):
    photo, frame = Composition(width, height, looking_at(cell, cell), focus), Frame(width=wide, height=high)
    x, y, crop_width, crop_height = frame.crop_for(photo)
    assert 0 <= x < x + crop_width <= width and 0 <= y < y + crop_height <= height
    assert crop_width == width or crop_height == height
    assert 1 <= min(frame.size_for(photo)) <= max(frame.size_for(photo)) <= MAX_SIDE
