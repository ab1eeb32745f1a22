"""Parts of a picture: the box that a user draws, and the crops under which a scene is indexed."""

import math

from PIL import Image
from pydantic import Field

from processors.errors import InputError
from processors.images.decode import decode, probe
from processors.record import Record
from processors.settings import ImageLimits

SCENE_GRIDS = (2, 3)
"""Each grid of n by n crops overlaps, so an object that one crop cuts lies whole in another."""
SCENE_CROPS = sum(count**2 for count in SCENE_GRIDS)
ROUNDING = 2
"""A box may overshoot the picture by this many pixels, as one drawn on a scaled copy does."""
SHARP_SIDE, LARGEST_DECODE = 384, 4096


class Box(Record):
    """In pixels of the upright original, from its top left corner."""

    x: float = Field(ge=0)
    y: float = Field(ge=0)
    width: float = Field(ge=1)
    height: float = Field(ge=1)

    @classmethod
    def parse(cls, text: str) -> "Box":
        try:
            return cls.model_validate(dict(zip(cls.model_fields, text.replace(",", " ").split(), strict=True)))
        except ValueError:
            raise InputError(
                "a box is X,Y,WIDTH,HEIGHT in pixels, such as 40,60,200,150. It starts inside the picture, "
                "and is at least one pixel wide and high"
            ) from None

    def __str__(self) -> str:
        return f"{self.x:g},{self.y:g},{self.width:g},{self.height:g}"


def crop(image: Image.Image, box: Box, width: int, height: int) -> Image.Image:
    """Cut a box out of an image that is a scaled copy of an original of the given size."""
    right, bottom = box.x + box.width, box.y + box.height
    if box.x >= width or box.y >= height or right > width + ROUNDING or bottom > height + ROUNDING:
        raise InputError(f"the box {box} reaches outside the picture, which is {width} by {height} pixels")
    across, down = image.width / width, image.height / height
    left, top = int(box.x * across), int(box.y * down)
    return image.crop(
        (left, top, min(math.ceil(right * across), image.width), min(math.ceil(bottom * down), image.height))
    )


def read_region(data: bytes, box: Box | None, limits: ImageLimits) -> Image.Image:
    """A file's picture, or a box in it, decoded large enough that a small box still has detail."""
    if box is None:
        return decode(data, limits).image
    header = probe(data, limits)
    side = SHARP_SIDE * max(header.width, header.height) / max(box.width, box.height)
    picture = decode(data, limits, max(512, min(round(side), LARGEST_DECODE)))
    return crop(picture.image, box, picture.width, picture.height)


def scene_boxes(width: int, height: int) -> list[Box]:
    boxes = []
    for count in SCENE_GRIDS:
        share = 1.25 / count
        size = max(round(width * share), 1), max(round(height * share), 1)
        for row in range(count):
            for column in range(count):
                x, y = (width - size[0]) * column // (count - 1), (height - size[1]) * row // (count - 1)
                boxes.append(Box(x=x, y=y, width=size[0], height=size[1]))
    return boxes


def scene_box(number: int, width: int, height: int) -> Box:
    """A scene's region by its number. The whole picture is 0."""
    return scene_boxes(width, height)[number - 1] if number else Box(x=0, y=0, width=width, height=height)
