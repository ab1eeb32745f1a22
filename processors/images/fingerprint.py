"""A perceptual fingerprint that survives re-saving, resizing, light cropping and changes of brightness.

It holds the picture's mean colour and a 24 × 24 map of its local contrast. Two maps are compared by correlation,
at each of the small crops that could have turned one into the other.
"""

import base64
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Grid = NDArray[np.float32]
SIDE = 24
SAME_FROM = 0.85
_WORTH_ALIGNING = 0.1
_CROPS = (0, 0.025, 0.05, 0.075, 0.1)
_PLAIN_BELOW = 0.12
"""Local contrast, in grey levels, under which a picture is one flat colour."""


def fingerprint(image: Image.Image) -> str:
    small = _without_margins(image.reduce(max(1, min(image.size) // (3 * SIDE))))
    grey = np.asarray(small.convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    detail = grey - _blur() @ grey @ _blur().T
    spread = float(detail.std())
    # The tanh keeps one strong edge, such as a horizon or a frame, from outweighing the rest.
    levels = np.rint(7 * np.tanh(detail / spread)) if spread > _PLAIN_BELOW else np.zeros_like(detail)
    cells = (levels + 7).astype(np.uint8).ravel()
    colour = small.reduce(small.size).convert("RGB").tobytes()
    return base64.b64encode(colour + (cells[::2] << 4 | cells[1::2]).tobytes()).decode()


@lru_cache(maxsize=8192)  # Each choice of a listing's covers compares much the same pairs.
def same_picture(a: str, b: str) -> bool:
    """Whether two fingerprints are of one picture. Text that is no fingerprint matches only itself."""
    if a == b:
        return bool(a)
    first, second = _unpack(a), _unpack(b)
    if first is None or second is None:
        return False
    (colour_a, map_a), (colour_b, map_b) = first, second
    if map_a is None or map_b is None:
        return map_a is map_b and bool(np.abs(colour_a - colour_b).max() <= 4)
    as_they_are = float(np.vdot(map_a, map_b))
    if as_they_are < _WORTH_ALIGNING or not _same_tint(colour_a, colour_b):
        return False
    return as_they_are >= SAME_FROM or _best_crop(map_a, map_b) >= SAME_FROM or _best_crop(map_b, map_a) >= SAME_FROM


def is_near_duplicate(
    vector_a: NDArray[np.float32], vector_b: NDArray[np.float32], print_a: str, print_b: str, threshold: float
) -> bool:
    """Whether two photos' embeddings have a cosine of at least `threshold`, or their fingerprints match."""
    return bool(vector_a @ vector_b >= threshold) or same_picture(print_a, print_b)


def _without_margins(image: Image.Image) -> Image.Image:
    """Artwork on a plain ground is compared by the artwork; otherwise all small marks would look alike."""
    grey = np.asarray(image.convert("L"), dtype=np.int16)
    frame = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    if np.ptp(frame) > 6:
        return image
    ink = np.abs(grey - frame[0])
    artwork = image.crop(Image.fromarray(ink > ink.max() / 6).getbbox())
    return artwork if artwork.width * artwork.height < grey.size / 3 else image


@lru_cache(maxsize=2048)
def _unpack(text: str) -> tuple[Grid, Grid | None] | None:
    try:
        raw = np.frombuffer(base64.b64decode(text, validate=True), dtype=np.uint8)
        cells = np.stack([raw[3:] >> 4, raw[3:] & 15], axis=1).reshape(SIDE, SIDE).astype(np.float32) - 7
    except ValueError:
        return None
    length = np.linalg.norm(cells)
    return raw[:3].astype(np.float32), cells / length if length else None


def _same_tint(a: Grid, b: Grid) -> bool:
    """Brightening scales a tint but does not turn it, so one design in two colours is two pictures."""
    a, b = a - a.mean(), b - b.mean()
    return bool(np.linalg.norm(a - b) <= 10 + 0.5 * max(np.linalg.norm(a), np.linalg.norm(b)))


def _best_crop(whole: Grid, part: Grid) -> float:
    """The highest correlation of `part` with any crop R·whole·Cᵀ. Rows and columns separate, which makes it cheap."""
    crops, squares = _crop_matrices()
    count = len(crops)
    products = (crops @ whole).reshape(count, -1) @ (part @ crops).reshape(count, -1).T
    lengths = (squares @ whole).reshape(count, -1) @ (whole @ squares).reshape(count, -1).T
    return float((products / np.sqrt(np.maximum(lengths, 1e-6))).max())


@cache
def _crop_matrices() -> tuple[Grid, Grid]:
    """For each crop of one axis, the matrix R that stretches it back to full length, and RᵀR."""
    cells = np.arange(SIDE)
    centres = np.array([SIDE * start + (cells + 0.5) * (1 - start - end) - 0.5 for start in _CROPS for end in _CROPS])
    crops = np.maximum(0, 1 - np.abs(centres.clip(0, SIDE - 1)[..., None] - cells)).astype(np.float32)
    return crops, crops.transpose(0, 2, 1) @ crops


@cache
def _blur() -> Grid:
    cells = np.arange(SIDE, dtype=np.float32)
    weights = np.exp(-(((cells[:, None] - cells) / 2.5) ** 2) / 2)
    blur: Grid = weights / weights.sum(axis=1, keepdims=True)
    return blur
