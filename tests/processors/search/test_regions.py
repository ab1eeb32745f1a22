import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from processors.errors import InputError
from processors.search.regions import SCENE_CROPS, Box, crop, read_region, scene_boxes
from processors.settings import ImageLimits
from tests.pictures import camera_exif, saved


@pytest.mark.parametrize("text", ["", "1,2,3", "1,2,3,4,5", "a,b,c,d", "-1,0,5,5", "0,0,0,5", "0,0,nan,5", "0,0,inf,5"])
def test_a_bad_box_is_explained(text):
    with pytest.raises(InputError, match="X,Y,WIDTH,HEIGHT"):
        Box.parse(text)


@pytest.mark.parametrize("text", ["400,0,5,5", "0,300,1,1", "390,0,20,20", "0,0,1e300,5"])
def test_a_box_outside_the_picture_names_its_size(text):
    with pytest.raises(InputError, match="400 by 300"):
        crop(Image.new("RGB", (200, 150)), Box.parse(text), 400, 300)


def test_a_box_is_in_pixels_of_the_upright_original_and_keeps_its_detail():
    upright = Image.new("RGB", (2000, 3000), "white")
    upright.paste("red", (1500, 200, 1800, 500))
    data = saved(upright.transpose(Image.Transpose.ROTATE_90), exif=camera_exif(main={0x112: 6}))
    region = read_region(data, Box.parse("1500, 200, 300, 300"), ImageLimits())
    assert min(region.size) >= 224
    assert np.asarray(region).mean(axis=(0, 1)) == pytest.approx((255, 0, 0), abs=6)


@given(st.integers(1, 3000), st.integers(1, 3000))
def test_the_crops_of_a_scene_of_any_shape_lie_in_it_and_reach_its_corners(width, height):
    boxes, image = scene_boxes(width, height), Image.new("1", (width // 7 + 1, height // 7 + 1))
    assert len(boxes) == SCENE_CROPS
    assert all(min(crop(image, box, width, height).size) >= 1 for box in boxes)
    assert max((box.x + box.width, box.y + box.height) for box in boxes) == (width, height)
