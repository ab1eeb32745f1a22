"""Spoiled copies of a photo. Training ranks each photo above them, and evaluation checks that it does."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

# Each takes a strength from 0 (just plain to see) to 1 (ruined).
Spoiler = Callable[[Image.Image, float, np.random.Generator], Image.Image]


def _between(mild: float, severe: float, strength: float) -> float:
    return float(mild * (severe / mild) ** strength)


def _per_channel(image: Image.Image, curves: np.ndarray) -> Image.Image:
    return image.point(np.clip(curves, 0, 255).round().astype(int).ravel().tolist())


def resaved(image: Image.Image, quality: int) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file).convert("RGB")


def blurred(image: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    radius = _between(0.9, 4, strength) * min(image.size) / 256
    if rng.random() < 0.7:
        return image.filter(ImageFilter.GaussianBlur(radius))
    return image.filter(ImageFilter.BoxBlur((2.5 * radius, 0) if rng.random() < 0.5 else (0, 2.5 * radius)))


def dark(image: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    gain = _between(0.55, 0.18, strength)
    if rng.random() < 0.75:
        return ImageEnhance.Brightness(image).enhance(gain)
    return _per_channel(image, np.tile(255 * gain**0.5 * np.linspace(0, 1, 256) ** (gain**-0.6), 3))


def noisy(image: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    spread = _between(11, 40, strength) * (min(image.size) / 256) ** 0.5
    noise = rng.standard_normal((image.height, image.width, 3 if rng.random() < 0.75 else 1), dtype=np.float32)
    return Image.fromarray(np.clip(np.asarray(image) + spread * noise, 0, 255).astype(np.uint8))


def colour_cast(image: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    hue = np.cos(rng.uniform(0, 2 * np.pi) + np.arange(3) * 2 * np.pi / 3)[:, None]
    shift = _between(0.2, 0.5, strength) * hue
    levels = np.arange(256)
    return _per_channel(image, levels * np.exp(shift - 0.03) if rng.random() < 0.75 else levels + 110 * shift)


def over_compressed(image: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    return resaved(image, round(_between(16, 4, strength)))


def washed_out(image: Image.Image, strength: float, rng: np.random.Generator) -> Image.Image:
    if rng.random() < 0.5:
        return ImageEnhance.Brightness(image).enhance(_between(1.9, 3.5, strength))
    return ImageEnhance.Contrast(image).enhance(_between(0.55, 0.25, strength))


SPOILERS: dict[str, Spoiler] = {
    spoiler.__name__: spoiler for spoiler in (blurred, dark, noisy, colour_cast, over_compressed, washed_out)
}
