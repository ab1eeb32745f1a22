"""More examples for the logo classifier: real logos on other backgrounds, and posters of plain text."""

from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from models.training.spoil import resaved

WORDS = (
    "open closed sale happy hour tonight live music special offer free delivery new grand opening now hiring "
    "weekend brunch party quiz night book today welcome thank you cafe bar grill kitchen house 50% off 2024 est."
)


@cache
def _fonts() -> list[Path]:
    folder = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    patterns = ("DejaVuSans-*", "DejaVuSerif-*", "DejaVuSansMono*", "STIXGeneral*", "cmb10*", "cmss10*")
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def _colour(rng: np.random.Generator, light: bool) -> tuple[int, ...]:
    if rng.random() < 0.35:
        return (255, 255, 255) if light else (0, 0, 0)
    return tuple((rng.integers(120, 256, 3) if light else rng.integers(0, 150, 3)).tolist())


def _ground(rng: np.random.Generator, light: bool) -> Image.Image:
    size = [(320, 320), (400, 300), (300, 400), (480, 270)][rng.integers(4)]
    colour = _colour(rng, light)
    if rng.random() < 0.7:
        return Image.new("RGB", size, colour)
    ramp = (Image.linear_gradient if rng.random() < 0.6 else Image.radial_gradient)("L").resize(size)
    return ImageOps.colorize(ramp, colour, _colour(rng, light))


def logo_on_a_ground(logo: Image.Image, rng: np.random.Generator) -> Image.Image:
    logo = logo.convert("RGBA")
    grey, alpha = np.asarray(logo.convert("LA"), dtype=np.float32).transpose(2, 0, 1)
    ground = _ground(rng, light=bool((grey * alpha).sum() / max(alpha.sum(), 1) < 150))
    share = rng.uniform(0.45, 1)
    logo = ImageOps.contain(logo, (round(ground.width * share), round(ground.height * share)))
    ground.paste(logo, ((ground.width - logo.width) // 2, (ground.height - logo.height) // 2), logo)
    return resaved(ground, int(rng.integers(60, 96)))


def text_poster(rng: np.random.Generator) -> Image.Image:
    light = bool(rng.random() < 0.55)
    poster = _ground(rng, light)
    draw = ImageDraw.Draw(poster)
    width, height = poster.size
    if rng.random() < 0.5:
        inset = min(width, height) * rng.uniform(0.03, 0.15)
        shape = draw.ellipse if rng.random() < 0.5 else draw.rectangle
        box = (inset, inset, width - inset, height - inset)
        shape(box, _colour(rng, light), _colour(rng, not light), int(rng.integers(0, 9)))
    lines = int(rng.integers(1, 6))
    for line in range(lines):
        text = " ".join(rng.choice(WORDS.split(), rng.integers(1, 4)))
        size = min(height / (lines + 1), 1.5 * width / len(text)) * rng.uniform(0.55, 1)
        font = ImageFont.truetype(_fonts()[rng.integers(len(_fonts()))], size)
        place = (width / 2, height * (line + 1) / (lines + 1))
        draw.text(place, text.upper() if rng.random() < 0.6 else text.title(), _colour(rng, not light), font, "mm")
    return resaved(poster, int(rng.integers(60, 96)))
