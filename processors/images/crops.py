"""Where to cut a photo to a shape, and whether it suits that shape at all."""

from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from processors.attention import GRID, Attention, best_window
from processors.record import Record

MAX_SIDE = 4096
KEEPS_SUBJECT = 0.6
"""A crop that holds less of where people look has lost the photo's subject."""
Crop = tuple[int, int, int, int]
"""X, y, width and height, in pixels of the upright original."""
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class Composition(NamedTuple):
    """What a crop depends on."""

    width: int
    height: int
    attention: str | None = None
    """The model's map. Without one, people are taken to look near the centre."""
    focus: tuple[float, float] | None = None
    """A point that a person chose, which overrules the map."""


@lru_cache(maxsize=16384)
def best_crop(photo: Composition, width: float, height: float) -> tuple[Crop, float]:
    """The largest crop with the proportions of `width` and `height`, and the share of looks that it holds."""
    whole = photo.width, photo.height
    axis = int(width / height > photo.width / photo.height)
    kept = max(1, round(photo.width * height / width if axis else photo.height * width / height))
    length = kept / whole[axis]
    if photo.focus:
        start, held = min(max(photo.focus[axis] - length / 2, 0), 1 - length), 1.0
    elif photo.attention:
        attention = Attention.unpack(photo.attention)
        start, held = best_window(attention.rows if axis else attention.columns, length)
    else:
        bell = np.exp(-(np.linspace(-2.5, 2.5, GRID) ** 2) / 2)
        start, held = best_window(bell / bell.sum(), length)
    at = min(round(start * whole[axis]), whole[axis] - kept)
    return ((0, at, photo.width, kept) if axis else (at, 0, kept, photo.height)), held


def keeps_subject(photo: Composition, width: float, height: float) -> bool:
    return best_crop(photo, width, height)[1] >= KEEPS_SUBJECT


class Frame(Record):
    """The size at which a page shows photos. With one side alone, each photo keeps its proportions."""

    width: Side | None = None
    """With it or `height`, each photo also has a `url` of that size in pixels, its `crop` and a `placeholder`."""
    height: Side | None = None

    @property
    def given(self) -> bool:
        return bool(self.width or self.height)

    def size_for(self, photo: Composition) -> tuple[int, int]:
        scale = self.width / photo.width if self.width else (self.height or photo.height) / photo.height
        width, height = (min(max(round(side * scale), 1), MAX_SIDE) for side in (photo.width, photo.height))
        return self.width or width, self.height or height

    def crop_for(self, photo: Composition) -> Crop:
        size = self.size_for(photo)
        if not (self.width and self.height) and max(size) < MAX_SIDE:
            return 0, 0, photo.width, photo.height
        return best_crop(photo, *size)[0]

    def fits(self, photo: Composition) -> bool:
        """The photo would neither be enlarged nor lose its subject."""
        width, height = self.size_for(photo)
        return width <= photo.width and height <= photo.height and keeps_subject(photo, width, height)
