"""The time of a picture's first and later requests, beside a bare libvips thumbnail, and the size of a page of covers.

python -m benchmarks.pictures PATH...
"""

import http.client
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import click
import pyvips

from benchmarks.load import LOCAL
from shutterline.client import Client
from shutterline.offline.files import find_photos
from shutterline.output import print_table
from shutterline.stack.supervisor import Stack

SIZES = (360, 360), (1200, 400), (1600, 1200)
FORMATS = {"image/jpeg": ".jpg[Q=85]", "image/webp": ".webp[Q=82]"}


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    time.sleep(0.05)  # The last picture is stored after its answer.
    started = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - started)


def bare(data: bytes, width: int, height: int, suffix: str) -> None:
    pyvips.Image.thumbnail_buffer(data, width, height=height, crop="centre").write_to_buffer(suffix)


def fetch(connection: http.client.HTTPConnection, url: str, accept: str) -> None:
    connection.request("GET", urlsplit(url).path, headers={"Accept": accept})
    answer = connection.getresponse()
    assert answer.read() and answer.status == 200


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True)
def main(paths: tuple[str, ...]) -> None:
    pyvips.cache_set_max(0)
    files = [Path(file).read_bytes() for file in find_photos(paths)]
    with (
        tempfile.TemporaryDirectory() as data,
        Stack(data, settings=LOCAL) as stack,
        closing(Client(stack.client_settings())) as client,
    ):
        ids = [
            client.upload(f"listing-{n}", files[n % len(files)], pinned=True)["id"] for n in range(max(20, len(files)))
        ]
        list(client.wait(ids))
        time.sleep(10)  # Until grouping is over.
        connection, rows = http.client.HTTPConnection(urlsplit(stack.url).netloc), []
        for width, height in SIZES:
            for accept, suffix in FORMATS.items():
                times = []
                for photo, file in zip(ids, files, strict=False):
                    url = client.call("GET", f"/v1/photos/{photo}", params={"width": width, "height": height})["url"]
                    requests = [milliseconds(fetch, connection, url, accept) for _ in range(2)]
                    times.append((milliseconds(bare, file, width, height, suffix), *requests))
                alone, first, again = map(median, zip(*times, strict=True))
                rows.append((f"{width} × {height}", accept, alone, first, first / alone, again))
        print_table(["Size", "Format", "libvips", "First", "Times libvips", "Repeat"], rows, "Median milliseconds")
        query = {"listing": [f"listing-{n}" for n in range(20)], "limit": 1, "width": 300, "height": 200}
        print(
            f"One cover for each of 20 listings: {client.http.get('/v1/covers', params=query).num_bytes_downloaded:,} B"
        )


if __name__ == "__main__":
    main()
