"""Drawn examples: logos on other backgrounds, posters of plain text, and photos with captions or watermarks."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from models.training.spoil import resaved

Rng = np.random.Generator
WORDS = (
    "open closed sale happy hour tonight live music special offer free delivery new grand opening now hiring "
    "weekend brunch party quiz night book today welcome thank you cafe bar grill kitchen house 50% off 2024 est. "
    "when the I my me is a so not why this that worst best ever never again do go here just wow lol yum love "
    "avoid waited for $9.99 call 555-0142 #foodie @joe follow us www.example.com only amazing!!! really? menú día"
)


@cache
def _fonts(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.?tf"))


def _font(folder: Path, size: float, rng: Rng) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(_fonts(folder)[rng.integers(len(_fonts(folder)))], max(size, 4))


def _words(most: int, rng: Rng, lines: int = 1) -> str:
    text = "\n".join(" ".join(rng.choice(WORDS.split(), rng.integers(1 + most // 3, most + 1))) for _ in range(lines))
    return (text.upper(), text.upper(), text.title(), text.capitalize())[rng.integers(4)]


def _colour(rng: Rng, light: bool) -> tuple[int, ...]:
    if rng.random() < 0.45:
        return (255, 255, 255) if light else (0, 0, 0)
    return tuple((rng.integers(120, 256, 3) if light else rng.integers(0, 150, 3)).tolist())


def _ground(rng: Rng, light: bool) -> Image.Image:
    size = [(320, 320), (400, 300), (300, 400), (480, 270)][rng.integers(4)]
    colour = _colour(rng, light)
    if rng.random() < 0.7:
        return Image.new("RGB", size, colour)
    ramp = (Image.linear_gradient if rng.random() < 0.6 else Image.radial_gradient)("L").resize(size)
    return ImageOps.colorize(ramp, colour, _colour(rng, light))


def logo_on_a_ground(logo: Image.Image, rng: Rng) -> Image.Image:
    logo = logo.convert("RGBA")
    grey, alpha = np.asarray(logo.convert("LA"), dtype=np.float32).transpose(2, 0, 1)
    ground = _ground(rng, light=bool((grey * alpha).sum() / max(alpha.sum(), 1) < 150))
    share = rng.uniform(0.45, 1)
    logo = ImageOps.contain(logo, (round(ground.width * share), round(ground.height * share)))
    ground.paste(logo, ((ground.width - logo.width) // 2, (ground.height - logo.height) // 2), logo)
    return resaved(ground, int(rng.integers(60, 96)))


def _lettering(text: str, fonts: Path, size: float, light: bool, rng: Rng) -> Image.Image:
    """Text on a clear ground, perhaps with an outline or a shadow."""
    font, style = _font(fonts, size, rng), rng.random()
    edge = max(1, round(size * rng.uniform(0.03, 0.09)))
    left, top, right, bottom = ImageDraw.Draw(Image.new("L", (1, 1))).textbbox((0, 0), text, font, align="center")
    layer = Image.new("RGBA", (int(right - left) + 4 * edge, int(bottom - top) + 4 * edge))
    draw, place, behind = ImageDraw.Draw(layer), np.array([2 * edge - left, 2 * edge - top]), _colour(rng, not light)
    if style < 0.15:
        draw.text(tuple(place + edge), text, behind, font, align="center")
    outline = edge * (style > 0.6)
    draw.text(tuple(place), text, _colour(rng, light), font, align="center", stroke_width=outline, stroke_fill=behind)
    return layer


def text_poster(fonts: Path, rng: Rng) -> Image.Image:
    light = bool(rng.random() < 0.55)
    poster = _ground(rng, light)
    width, height = poster.size
    if rng.random() < 0.5:
        draw, inset = ImageDraw.Draw(poster), min(width, height) * rng.uniform(0.03, 0.15)
        shape = draw.ellipse if rng.random() < 0.5 else draw.rectangle
        box = (inset, inset, width - inset, height - inset)
        shape(box, _colour(rng, light), _colour(rng, not light), int(rng.integers(0, 9)))
    share = rng.uniform(0.55, 0.95)
    text = _lettering(_words(3, rng, int(rng.integers(1, 6))), fonts, 50, not light, rng)
    text = ImageOps.contain(text, (int(width * share), int(height * share)))
    poster.paste(text, ((width - text.width) // 2, (height - text.height) // 2), text)
    return resaved(poster, int(rng.integers(60, 96)))


def captioned(photo: Image.Image, fonts: Path, rng: Rng) -> Image.Image:
    """As in a meme, a story or a promotion: on the photo itself, on a band across it, or on a label."""
    photo = photo.copy()
    width, height = photo.size
    for place in ([0.03, 0.97], [0.03], [0.97], [rng.random()], [rng.random()], rng.random(2))[rng.integers(6)]:
        backing, size = rng.random(), height * 0.05 * 4 ** rng.random()
        words = _words(2 if size > height / 9 else 6, rng, int(rng.choice([1, 1, 1, 2, 2, 3])))
        strip = photo.crop((0, int(0.8 * place * height), width, int((0.8 * place + 0.2) * height)))
        light = bool(rng.random() < 0.65 if backing < 0.35 else np.asarray(strip).mean() < rng.uniform(130, 190))
        text = _lettering(words if len(words) > 5 else f"{words} {_words(3, rng)}", fonts, size, light, rng)
        if backing > 0.9:
            text = text.rotate(rng.uniform(-25, 25), Image.Resampling.BICUBIC, expand=True)
        text.thumbnail((width * 0.96, height * 0.45))
        left = int((width - text.width) * (0.5 if rng.random() < 0.6 else rng.random()))
        top = int((height - text.height) * place)
        if backing < 0.35:
            pad = int(size * rng.uniform(0.2, 0.7))
            ends = (0, width) if backing < 0.24 else (left - pad, left + text.width + pad)
            fill = (*_colour(rng, not light), int(min(255, rng.uniform(110, 400))))
            ImageDraw.Draw(photo, "RGBA").rectangle((ends[0], top - pad, ends[1], top + text.height + pad), fill)
        photo.paste(text, (left, top), text)
    return photo


def marked(photo: Image.Image, fonts: Path, rng: Rng) -> Image.Image:
    """What must not count as a caption: plain bars at two edges, or a small watermark in a corner."""
    if rng.random() < 0.25:
        bar = int(min(photo.size) * rng.uniform(0.04, 0.15))
        return ImageOps.expand(photo, (0, bar) if rng.random() < 0.6 else (bar, 0), _colour(rng, rng.random() < 0.5))
    photo, text = photo.copy(), _lettering(_words(3, rng), fonts, 20, rng.random() < 0.8, rng)
    text.thumbnail((photo.width * 0.25, max(2, photo.height * rng.uniform(0.02, 0.04))))
    corner = np.subtract(photo.size, text.size) * [rng.choice([0.02, 0.98]), rng.choice([0.02, 0.98, 0.98])]
    photo.paste(text, tuple(corner.astype(int).tolist()), text)
    return photo
