"""CPU time to turn a file into facts, a rendition and the CNN's input, beside a plain Pillow decode of it."""

import io
import time
from collections.abc import Callable
from pathlib import Path

import click
import pillow_heif
from PIL import Image

from processors.images.decode import encode_rendition, model_input, probe
from processors.images.facts import read_photo
from shutterline.offline.files import find_photos
from shutterline.output import print_table

COPIES = {
    "progressive JPEG": ("JPEG", {"quality": 92, "progressive": True}),
    "PNG": ("PNG", {"compress_level": 3}),
    "WebP": ("WEBP", {"method": 0}),
    "AVIF": ("AVIF", {"speed": 10}),
}


def pillow(data: bytes) -> None:
    """At one-eighth scale for a JPEG; Pillow decodes the other formats whole."""
    image = Image.open(io.BytesIO(data))
    image.draft("RGB", (image.width // 8, image.height // 8))
    image.load()


def shutterline(data: bytes) -> None:
    _, image = read_photo(data)
    encode_rendition(image)
    model_input(image, 224, "crop")


def milliseconds(work: Callable[[bytes], object], data: bytes) -> float:
    start = time.process_time()
    work(data)
    return (time.process_time() - start) * 1000


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True)
@click.option("--rounds", default=5, help="Each file's fastest round counts.")
@click.option("--copies", default=2, help="How many of the JPEGs are also timed in other formats.")
def main(paths: tuple[str, ...], rounds: int, copies: int) -> None:
    pillow_heif.register_heif_opener(thumbnails=False)
    sets: dict[str, list[bytes]] = {}
    for file in find_photos(paths):
        data = Path(file).read_bytes()
        sets.setdefault(probe(data).format.upper(), []).append(data)
    for data in sets.get("JPEG", [])[:copies]:
        for name, (format, options) in COPIES.items():
            out = io.BytesIO()
            Image.open(io.BytesIO(data)).save(out, format, **options)
            sets.setdefault(name, []).append(out.getvalue())
    rows = []
    for name, files in sets.items():
        totals = [0.0, 0.0, 0.0]
        for data in files:
            times = [[milliseconds(work, data) for work in (pillow, shutterline, probe)] for _ in range(rounds)]
            totals = [total + min(column) for total, column in zip(totals, zip(*times, strict=True), strict=True)]
        rows.append([name, len(files), *(f"{total / len(files):.2f}" for total in totals)])
    print_table(["Format", "Files", "Pillow, ms", "Shutterline, ms", "Header check, ms"], rows)


if __name__ == "__main__":
    main()
