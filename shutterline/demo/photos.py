"""The demo's photos: those that scikit-image and scikit-learn ship, or the user's own, and a few traps for the ranking.

Users, votes and positions are made up.
"""

import io
import os
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

from processors.errors import InputError
from processors.images.decode import decode
from processors.images.headers import Rejected
from shutterline.offline.files import read_file
from shutterline.offline.upload import listings_of

CAFE, PALACE, BIKES, SHOP = "corner-cafe", "summer-palace", "moto-works", "gift-shop"

_CAPTIONS = {
    "coffee.png": "Espresso on a red saucer",
    "chelsea.png": "Tabby cat",
    "astronaut.png": "Astronaut in an orange suit",
    "rocket.jpg": "Rocket on the launch pad",
    "camera.png": "Photographer with a tripod",
    "motorcycle_left.png": "Red motorcycle in a workshop",
    "page.png": "Printed page",
    "china.jpg": "Tower above the lake",
    "flower.jpg": "Orange dahlia",
}
_FROM_SKLEARN = ("china.jpg", "flower.jpg")
# Each spot's photo, its listing, its place, and the users who stopped there.
_SPOTS = (
    ("china.jpg", PALACE, 43.72353, 10.39650, (1, 2, 3, 4, 5)),
    ("coffee.png", "harbour-coffee", 43.72078, 10.40062, (1, 2, 3, 6)),
    ("rocket.jpg", "launch-site", 43.71941, 10.39375, (2, 3, 4, 6)),
    ("chelsea.png", "whiskers", 43.71666, 10.40337, (2, 3, 5)),
    ("motorcycle_left.png", BIKES, 43.71529, 10.39787, (4, 5, 6)),
    ("flower.jpg", "bloom", 43.72215, 10.40749, (3, 4, 6)),
)


@dataclass(frozen=True)
class Upload:
    listing: str
    name: str
    source: bytes | Path
    fields: dict[str, Any] = field(default_factory=dict)
    votes: int = 0


@cache
def _bundled(file: str) -> Image.Image:
    # Found without importing the package, which would load SciPy for nothing.
    name, folder = ("sklearn", "datasets/images") if file in _FROM_SKLEARN else ("skimage", "data")
    package = find_spec(name)
    if not (package and package.origin):
        raise InputError("The demo's photos come with scikit-image and scikit-learn. Install them beside Shutterline.")
    return decode((Path(package.origin).parent / folder / file).read_bytes(), long_side=1024).image


def _upload(listing: str, caption: str, image: Image.Image, votes: int = 0, **fields: Any) -> Upload:
    out = io.BytesIO()
    image.save(out, "JPEG", quality=92)
    return Upload(listing, caption, out.getvalue(), {"caption": caption} | fields, votes)


def _logo() -> Image.Image:
    logo = Image.new("RGB", (800, 600), "white")
    pen = ImageDraw.Draw(logo)
    pen.circle((400, 220), 130, "#8a3b12")
    pen.text((400, 220), "C", "white", ImageFont.load_default(190), "mm", stroke_width=5)
    pen.text((400, 450), "CORNER CAFE", "#8a3b12", ImageFont.load_default(84), "mm", stroke_width=2)
    return logo


def traps(listing: str, photo: Image.Image, other: Image.Image) -> Iterator[Upload]:
    """What a ranking by votes would show: a logo, a thumbnail, a near-copy and spoiled shots."""
    width, height = photo.size
    trimmed = photo.crop((width // 25, height // 25, width, height))
    thumbnail = other.copy()
    thumbnail.thumbnail((120, 120))
    yield _upload(listing, "A logo", _logo(), 240)
    yield _upload(listing, "A thumbnail", thumbnail, 180)
    yield _upload(listing, "A near-copy, cropped and paler", ImageEnhance.Contrast(trimmed).enhance(0.85), 1)
    yield _upload(listing, "A blurred copy", photo.filter(ImageFilter.GaussianBlur(max(width, height) / 100)), 3)
    yield _upload(listing, "A dark copy", ImageEnhance.Brightness(photo).enhance(0.25), 2)


def _meme(photo: Image.Image, text: str) -> Image.Image:
    meme, font = photo.copy(), ImageFont.load_default(photo.width // 8)
    place = photo.width / 2, photo.height * 0.86
    ImageDraw.Draw(meme).text(place, text, "white", font, "mm", stroke_width=3, stroke_fill="black")
    return meme


def showcase() -> Iterator[Upload]:
    """The listings whose covers the demo prints. Each has intruders, with more votes than its own photos."""
    for listing, votes in (
        (CAFE, {"coffee.png": 0, "astronaut.png": 95, "chelsea.png": 60, "page.png": 7}),
        (PALACE, {"china.jpg": 0, "coffee.png": 40, "camera.png": 25}),
    ):
        for file, count in votes.items():
            yield _upload(listing, _CAPTIONS[file], _bundled(file), count)
    yield _upload(CAFE, "A complaint", _meme(ImageOps.mirror(_bundled("coffee.png")), "NEVER AGAIN"), 130)
    yield from traps(CAFE, _bundled("coffee.png"), _bundled("coffee.png"))


def extras() -> Iterator[Upload]:
    """Photos with users and positions for the map, products for search, and a file that is cut off."""
    dice = random.Random(1)
    for file, listing, latitude, longitude, users in _SPOTS:
        photo = _bundled(file)
        for user in users:
            left, top, right, bottom = (dice.uniform(0, 0.16) * side for side in photo.size * 2)
            view = photo.crop((left, top, photo.width - right, photo.height - bottom))
            yield _upload(listing, _CAPTIONS[file], view, user=f"walker-{user}", lat=latitude, lon=longitude)
    for product, category, file, box in (
        ("Espresso cup", "tableware", "coffee.png", (70, 0, 490, 400)),
        ("Cat cushion", "cushions", "chelsea.png", (90, 0, 390, 300)),
        ("Rocket poster", "posters", "rocket.jpg", (180, 60, 460, 427)),
    ):
        about = {"product_id": product.lower().replace(" ", "-"), "product_category": category}
        yield _upload(SHOP, product, _bundled(file).crop(box), 0, kind="iconic", **about)
        yield _upload(SHOP, _CAPTIONS[file], _bundled(file), kind="scene")
    whole = _upload(SHOP, "A file that was cut off", _bundled("rocket.jpg"))
    assert isinstance(whole.source, bytes)
    yield Upload(SHOP, whole.name, whole.source[: len(whole.source) // 2], whole.fields)


def own_photos(folder: str) -> Iterator[Upload]:
    """The folder's files, and traps made from the first listing's first and last photos."""
    uploads = [
        Upload(listing, os.path.relpath(file, folder), Path(file))
        for file, listing in listings_of([folder], None).items()
    ]

    def first_readable(candidates: Sequence[Upload]) -> tuple[str, Image.Image]:
        for upload in candidates:
            with suppress(Rejected):
                return upload.listing, decode(read_file(str(upload.source)), long_side=1024).image
        raise InputError(f"None of the files in {folder} can be read as a photo. `shutterline rank` says why.")

    listing, photo = first_readable(uploads)
    yield from uploads
    yield from traps(listing, photo, first_readable(uploads[::-1])[1])
