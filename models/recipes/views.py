"""A view is one training picture, named `SOURCE/FILE` or `SOURCE/FILE#VARIANT`. Its name decides its pixels."""

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from models.recipes.graphics import logo_on_a_ground, text_poster
from models.training.spoil import SPOILERS, resaved
from processors.images.decode import decode, model_input

SIZE = 224
DRAWN = "drawn"  # A source with no files: posters drawn from their name.


def seed_of(name: str) -> int:
    return zlib.crc32(name.encode())


def _cropped(image: Image.Image, least: float, rng: np.random.Generator) -> Image.Image:
    side = min(image.size) * rng.uniform(least, 1)
    slack = np.subtract(image.size, side) if least < 0.8 else np.full(2, min(image.size) - side)
    left, top = np.subtract(image.size, side) / 2 + slack * rng.uniform(-0.5, 0.5, 2)
    return image.crop((round(left), round(top), round(left + side), round(top + side)))


def vary(image: Image.Image, variant: str, rng: np.random.Generator) -> Image.Image:
    if variant in SPOILERS:
        return resaved(SPOILERS[variant](image, rng.random(), rng), 92)
    if variant == "twin":  # Must score the same: mirrored, perhaps trimmed or smaller, and saved again.
        image = ImageOps.mirror(_cropped(image, 0.9, rng) if rng.random() < 0.5 else image)
        if rng.random() < 0.5 and min(image.size) > 256:
            image = ImageOps.cover(image, (256, 256), Image.Resampling.LANCZOS)
        return resaved(image, int(rng.integers(70, 96)))
    if variant.startswith("part"):  # The same subject, but not the same composition.
        image = _cropped(image, 0.55, rng)
        return ImageOps.mirror(image) if rng.random() < 0.5 else image
    return image


def picture(corpus: Path, name: str, decoded: Image.Image | None = None) -> Image.Image:
    file, _, variant = name.partition("#")
    rng = np.random.default_rng(seed_of(name))
    if file.startswith(DRAWN):
        return text_poster(rng)
    if variant.startswith("ground"):
        return logo_on_a_ground(Image.open(corpus / file), rng)
    return vary(decoded or decode((corpus / file).read_bytes()).image, variant, rng)


def pixels(corpus: Path, name: str) -> NDArray[np.uint8]:
    return model_input(picture(corpus, name), SIZE, "crop")
