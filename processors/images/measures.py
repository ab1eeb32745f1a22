"""Measures that people know by name, from a rendition. They explain a photo; they are no part of its score."""

from bisect import bisect

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from processors.record import Fraction, Record

Grid = NDArray[np.float32]
_SHORT_SIDE = 256
_TILE = 32

# For each measure: its name, and its words with the values between them.
_WORDS = {
    "sharpness": ("Sharpness", ("blurred", "soft", "sharp"), (0.35, 0.62)),
    "exposure": ("Exposure", ("dark", "dim", "balanced", "bright", "very bright"), (0.2, 0.33, 0.68, 0.82)),
    "contrast": ("Contrast", ("flat", "moderate", "strong"), (0.4, 0.75)),
    "depth_of_field": ("Depth of field", ("shallow", "medium", "deep"), (0.5, 0.75)),
    "symmetry": ("Symmetry", ("asymmetric", "partly symmetric", "symmetric"), (0.35, 0.7)),
    "rule_of_thirds": ("Rule of thirds", ("not followed", "near a third", "on a third"), (0.35, 0.65)),
}


class Reading(Record):
    name: str
    value: Fraction
    verdict: str


class Measures(Record):
    sharpness: Fraction
    """How crisp the sharpest part is, whatever the brightness."""
    exposure: Fraction
    """Mean brightness: 0 is black, 1 is white."""
    clipped_shadows: Fraction
    """The share of pixels that are black."""
    clipped_highlights: Fraction
    contrast: Fraction
    """The range of brightness that holds 96% of the pixels."""
    depth_of_field: Fraction
    """The share of the frame that is about as sharp as its sharpest part. Low is shallow."""
    symmetry: Fraction
    """How well the picture matches its left-right mirror image."""
    rule_of_thirds: Fraction
    """1 when what stands out lies where two lines of thirds cross, 0 when it lies in the centre."""

    def readings(self) -> list[Reading]:
        return [
            Reading(name=name, value=getattr(self, field), verdict=words[bisect(steps, getattr(self, field))])
            for field, (name, words, steps) in _WORDS.items()
        ]


def measure(image: Image.Image) -> Measures:
    # One working size, so that the measures do not depend on the rendition's.
    scale = min(_SHORT_SIDE / min(image.size), 4 * _SHORT_SIDE / max(image.size))
    width, height = (max(round(side * scale), 2 * _TILE) for side in image.size)
    image = image.convert("RGB").resize((width, height), Image.Resampling.LANCZOS)
    grey = image.convert("L")
    levels = np.asarray(grey) / 255
    darkest, brightest = np.percentile(levels, (2, 98))
    sharpness, depth_of_field = _focus(grey)
    values = {
        "sharpness": sharpness,
        "exposure": levels.mean(),
        "clipped_shadows": (levels < 0.02).mean(),
        "clipped_highlights": (levels > 0.98).mean(),
        "contrast": brightest - darkest,
        "depth_of_field": depth_of_field,
        "symmetry": _symmetry(image),
        "rule_of_thirds": _rule_of_thirds(image),
    }
    return Measures(**{name: round(float(np.clip(value, 0, 1)), 3) for name, value in values.items()})


def _edge_energy(grey: Image.Image) -> Grid:
    down, across = np.gradient(np.asarray(grey, dtype=np.float32))
    rows, columns = grey.height // _TILE, grey.width // _TILE
    squares = np.asarray(down**2 + across**2)[: rows * _TILE, : columns * _TILE]
    energy: Grid = squares.reshape(rows, _TILE, columns, _TILE).mean(axis=(1, 3))
    return energy


def _focus(grey: Image.Image) -> tuple[float, float]:
    """A crisp edge loses much of its slope when it is blurred again, and a soft edge loses little."""
    before, after = _edge_energy(grey), _edge_energy(grey.filter(ImageFilter.GaussianBlur(1.5)))
    # A clear sky says nothing about focus. The added constant discounts noise and rounding.
    textured = after > 0.5
    if not textured.any():
        return 0, 1
    loss = (1 - np.sqrt((after + 1) / (before + 1)))[textured]
    sharpest = max(float(np.percentile(loss, 90)), 0)
    return sharpest / 0.7, float((loss >= 0.65 * sharpest).mean())


def _symmetry(image: Image.Image) -> float:
    small = np.asarray(image.resize((48, 48), Image.Resampling.BOX), dtype=np.float32)
    # Each row's mean is removed, or every horizon would count as symmetry.
    small -= small.mean(axis=1, keepdims=True)
    return float(((small * small[:, ::-1]).mean() + 1) / ((small**2).mean() + 1))


def _rule_of_thirds(image: Image.Image) -> float:
    """The subject is taken to be where colour differs most from the picture's usual colour."""
    small = image.resize((48, 48), Image.Resampling.BOX).filter(ImageFilter.GaussianBlur(2))
    colours = np.asarray(small, dtype=np.float32)
    weight = np.linalg.norm(colours - np.median(colours, axis=(0, 1)), axis=2) ** 4
    if weight.max() < 4**4:
        return 0
    places = (np.arange(48) + 0.5) / 48
    subject = np.array([weight.sum(axis=0) @ places, weight.sum(axis=1) @ places]) / weight.sum()
    return float(1 - np.linalg.norm(np.abs(subject - 0.5) - 1 / 6) / np.hypot(1 / 6, 1 / 6))
