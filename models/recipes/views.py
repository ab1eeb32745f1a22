"""The pixels of a view. They depend only on its name."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageOps

from models.recipes.graphics import captioned, logo_on_a_ground, marked, text_poster
from models.recipes.sources import CAMERAS, DRAWN, folder_of, seed_of
from models.training.spoil import SPOILERS, resaved
from processors.images.decode import decode, model_input

SIZE = 224
Rng = np.random.Generator


def _cropped(image: Image.Image, least: float, rng: Rng) -> Image.Image:
    """Each side keeps its own share, so the shape changes too."""
    size = np.maximum(image.size * rng.uniform(least, 1, 2), 1)
    corner = (image.size - size) * rng.uniform(0.15, 0.85, 2)
    return image.crop(tuple(np.r_[corner, corner + size].round().tolist()))


def _reshaped(image: Image.Image, rng: Rng) -> Image.Image:
    """Most phone photos among the cameras' are square, so each photo there gets a shape at random."""
    shape = [(1, 1), (4, 3), (3, 4), (3, 2)][rng.integers(4)]
    scale = min(np.divide(image.size, shape))
    return ImageOps.fit(image, (int(shape[0] * scale), int(shape[1] * scale)), Image.Resampling.LANCZOS)


def _shrunk(image: Image.Image, least: int, most: int, rng: Rng) -> Image.Image:
    side = int(rng.integers(least, most))
    return ImageOps.cover(image, (side, side), Image.Resampling.BICUBIC) if min(image.size) > side else image


def vary(image: Image.Image, variant: str, fonts: Path, rng: Rng) -> Image.Image:
    if variant in SPOILERS:
        return resaved(SPOILERS[variant](image, rng.random(), rng), 92)
    if variant == "twin":  # Must score the same: mirrored, perhaps trimmed or smaller, and saved again.
        image = ImageOps.mirror(_cropped(image, 0.8, rng) if rng.random() < 0.5 else image)
        return resaved(_shrunk(image, 256, 400, rng), int(rng.integers(65, 96)))
    # The rest keep only the subject. They hide each source's own shape, sharpness and colours.
    image = _cropped(_shrunk(image, 300, 400, rng), 0.5 if variant.startswith("part") else 0.7, rng)
    image = ImageOps.mirror(image) if rng.random() < 0.3 else image
    image = ImageEnhance.Color(image).enhance(rng.uniform(0.6, 1.4) * (rng.random() > 0.06))
    image = ImageEnhance.Brightness(image).enhance(rng.uniform(0.6, 1.2))
    if variant == "caption":
        image = captioned(ImageOps.cover(image, (320, 320)), fonts, rng)
    elif rng.random() < 0.2:
        image = marked(image, fonts, rng)
    if rng.random() < (0.7 if variant == "small" else 0.15):
        image = _shrunk(image, 110, 190, rng)
    return resaved(image, int(rng.integers(50, 96)))


def picture(corpus: Path, name: str, plain: Image.Image | None = None) -> Image.Image:
    """Pass the picture of the view's file as `plain` to save decoding it again."""
    file, _, variant = name.partition("#")
    rng = np.random.default_rng(seed_of(name))
    if variant.startswith("ground"):
        return logo_on_a_ground(Image.open(corpus / file), rng)
    if variant:
        return vary(plain or picture(corpus, file), variant, corpus / "fonts", rng)
    if folder_of(file) == DRAWN:
        return text_poster(corpus / "fonts", rng)
    image = decode((corpus / file).read_bytes()).image
    return _reshaped(image, rng) if folder_of(file) == CAMERAS else image


def pixels(image: Image.Image) -> NDArray[np.uint8]:
    return model_input(image, SIZE, "whole")
