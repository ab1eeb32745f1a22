"""Each command, call and console page of a running service, timed on an archive of a given size.

The JPEGs under PATHS are imported in place, each time with distinct bytes, a user, a caption, votes and a position.
A tenth of them go to one large listing, and the rest to listings of 20. Webhooks go to a receiver in this process.
"""

import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import Any

import click
import httpx

from benchmarks.load import Load, cluster_option, distinct, throwaway_service
from models.bundle import derive_bundle, load_bundle
from shutterline.offline.files import find_photos
from shutterline.output import print_table

SIZE = "width=360&height=240"
READS = (
    f"/v1/listings/large/covers?{SIZE}",
    f"/v1/listings/large/photos?{SIZE}",
    "/v1/listings/large/photos?category=food&order=votes",
    "/v1/listings/large/categories",
    "/v1/photos/p0",
    "/v1/users/user-1/photos",
    "/v1/listings",
    f"/v1/search?photo=p0&{SIZE}",
    "/v1/search?q=terrace&offset=20",
    "/v1/groups?q=terrace&offset=10",
    f"/v1/spots?{SIZE}",
    "/v1/users/user-1/spots",
    "/v1/overview",
    "/",
    "/listings",
    "/listings/large",
    "/photos/p0",
    "/search?q=terrace",
    "/compare?rival=proposal",
    "/spots/of-user?user=user-1",
)


@contextmanager
def receiver(heard: dict[str, float]) -> Iterator[str]:
    """Gives its URL. It notes when each listing was last spoken of."""

    class Site(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            heard[json.loads(self.rfile.read(int(self.headers["Content-Length"])))["data"]["listing"]] = time.time()
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def write_archive(folder: Path, photos: list[bytes], count: int) -> Path:
    chance, rows = random.Random(0), ["file,id,listing,user,caption,votes,lat,lon"]
    (folder / "archive").mkdir()
    for n in range(count):
        (file := folder / "archive" / f"{n}.jpg").write_bytes(b"".join(distinct(photos[n % len(photos)], n)))
        listing = "large" if n < count // 10 else f"listing-{n // 20}"
        caption = " ".join(chance.sample(["terrace", "lunch", "view", "friends", "evening", "dessert"], 2))
        place = f"{chance.gauss(43.7, 0.01):.5f},{chance.gauss(10.4, 0.01):.5f}"
        rows.append(f"{file},p{n},{listing},user-{n % (count // 10)},{caption},{chance.randrange(20)},{place}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder / "manifest.csv"


def commands(load: Load, folder: Path, manifest: Path) -> Iterator[tuple[str, str]]:
    variables = load.client_variables(folder) | load.stack.settings
    changed = {"SHUTTERLINE_SCORING__VOTE_CAP": "0.2"}
    fast = load_bundle("fast")
    other = derive_bundle(fast, folder / "other", fast.onnx_path.read_bytes(), duplicate_similarity=0.987)

    def run(name: str, *arguments: str | Path, **more: str) -> tuple[str, str]:
        command = [sys.executable, "-m", "shutterline", *name.split(",")[0].split(), *arguments]
        started = time.perf_counter()
        if (done := subprocess.run(command, env=variables | more, capture_output=True, text=True)).returncode:
            raise click.ClickException(f"{name}: {done.stderr}")
        took = time.perf_counter() - started
        load.drain()
        return name, f"{took:.1f}"

    yield run("upload --wait", manifest)
    yield run("upload --wait, again", manifest)
    yield run("ranking preview", "--html", folder / "preview.html", **changed)
    yield run("ranking apply", **changed)
    yield run("ranking undo")
    yield run("rescore", "--model", other.folder)
    yield run("rescore --back")
    yield run("spots rebuild")
    yield run("backup", folder / "backup")
    yield run("doctor")
    run("ranking propose", **changed)


def calls(load: Load, heard: dict[str, float], rounds: int) -> Iterator[tuple[str, str, str]]:
    headers = {"Authorization": f"Bearer {load.stack.api_key}"}
    with httpx.Client(base_url=load.stack.url, headers=headers, trust_env=False, timeout=300) as client:
        client.post("/sign-in", data={"key": load.stack.api_key})

        def call(method: str, path: str, **body: Any) -> float:
            return client.request(method, path, json=body or None).raise_for_status().elapsed.total_seconds()

        def row(name: str, once: Callable[[int], float]) -> tuple[str, str, str]:
            took = [1000 * once(turn) for turn in range(rounds)]
            return name, f"{took[0]:.1f}", f"{median(took):.1f}"

        def until_posted(turn: int) -> float:
            started = time.time()
            call("PATCH", f"/v1/photos/p{turn}", pinned=True, listing=f"pinned-{turn}")
            while f"pinned-{turn}" not in heard and time.time() < started + 30:
                time.sleep(0.005)
            return heard[f"pinned-{turn}"] - started

        for path in READS:
            yield row(path, lambda _, path=path: call("GET", path))
        yield row("Correcting a caption", lambda turn: call("PATCH", f"/v1/photos/p{turn}", caption="Corrected"))
        yield row("Moving a photo, until its webhook", until_posted)
        yield row("Erasing a user", lambda turn: call("DELETE", f"/v1/users/user-{turn}"))


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True)
@click.option("--photos", "count", default=1000, show_default=True, type=click.IntRange(200))
@click.option("--rounds", default=15, show_default=True, type=click.IntRange(1, 20), help="Of each call.")
@cluster_option
def main(paths: list[str], count: int, rounds: int, cluster: bool) -> None:
    files = [file for file in find_photos(paths) if file.lower().endswith((".jpg", ".jpeg"))]
    heard: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as scratch, receiver(heard) as url:
        folder = Path(scratch)
        manifest = write_archive(folder, [Path(file).read_bytes() for file in files[:count]], count)
        settings = {
            "SHUTTERLINE_SOURCES": json.dumps({"archive": str(folder / "archive")}),
            "SHUTTERLINE_WEBHOOK__ENABLED": "true",
            "SHUTTERLINE_WEBHOOK__URL": url,
            "SHUTTERLINE_WEBHOOK__SECRET": "whsec_" + "A" * 44,
        }
        with throwaway_service(cluster, **settings) as load:
            print_table(["Command", "Seconds"], list(commands(load, folder, manifest)), f"{count:,} photos")
            print_table(["Call or page", "First, ms", "Median, ms"], list(calls(load, heard, rounds)))


if __name__ == "__main__":
    main()
