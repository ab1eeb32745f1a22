"""`rank` and the whole service beside the reference script and the floor, in one run.

PATHS are JPEGs: full-size from cameras, or shrunk as apps and browsers send them. The reference is libvips
`thumbnail` and ResNet-50 on ONNX Runtime, one thread a core. The floor is Pillow's one-eighth-scale decode alone.
Writing the ResNet-50 needs the `train` extra.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.decoding import pillow
from benchmarks.load import Load, cluster_option, distinct, throwaway_service
from benchmarks.sizing import cpu_seconds
from processors.cores import usable_cores
from shutterline.offline.files import find_photos
from shutterline.output import print_table
from shutterline.stack.downloads import cached
from streams.photos.queries import photo_totals

LISTINGS = 20
SHUTTERLINE = str(Path(sys.executable).with_name("shutterline"))


def write_resnet(folder: Path, batch: int = 1, pretrained: bool = True) -> None:
    import timm
    import torch

    network, example = timm.create_model("resnet50.a1_in1k", pretrained).eval(), torch.zeros(batch, 3, 224, 224)
    torch.onnx.export(network, (example,), folder / "model.onnx", input_names=["image"], verbose=False)


def reference(launcher: list[str], resnet: Path, device: str, threads: int, seconds: float, files: list[str]) -> float:
    """Photos a second of the reference script, on the network that `write_resnet` put in a folder."""
    arguments = Path(__file__).with_name("gpu_reference.py"), resnet / "model.onnx", device, threads, seconds
    return float(subprocess.check_output([*launcher, *map(str, arguments)], input="\0".join(files), text=True))


def _decode(file: str) -> None:
    pillow(Path(file).read_bytes())


def floor(files: list[str]) -> float:
    with ProcessPoolExecutor(usable_cores()) as pool:
        list(pool.map(_decode, files[: 2 * usable_cores()]))
        started = time.perf_counter()
        list(pool.map(_decode, files, chunksize=4))
        return len(files) / (time.perf_counter() - started)


def command_seconds(*arguments: str, runs: int = 1) -> float:
    took = []
    for _ in range(runs):
        started = time.perf_counter()
        subprocess.run([SHUTTERLINE, *arguments], check=True, capture_output=True)
        took.append(time.perf_counter() - started)
    return statistics.median(took)


def delays(load: Load, photos: list[bytes], numbers: range) -> list[float]:
    """At five uploads a second, from the first byte sent until a read of the covers shows the photo."""
    started = time.perf_counter()

    def one(number: int) -> float:
        time.sleep(max(0, started + (number - numbers.start) / 5 - time.perf_counter()))
        sent = time.perf_counter()
        photo = load.upload(f"new-{number}", photos[number % len(photos)], number)
        while photo not in [cover["id"] for cover in load.call("GET", f"/v1/listings/new-{number}/covers")["covers"]]:
            if time.perf_counter() - sent > 10:
                raise RuntimeError(f"Photo {photo} did not become a cover within 10 seconds.")
            time.sleep(0.01)
        return 1000 * (time.perf_counter() - sent)

    with ThreadPoolExecutor(8) as callers:
        return list(callers.map(one, numbers))


def archive(load: Load, files: list[str], manifest: Path) -> float:
    """Photos a second of `upload MANIFEST`, read in place, from its first accepted row until all are ready."""
    rows = (f"{file},archive-{n // 8 % LISTINGS},user-{n % 50}\n" for n, file in enumerate(files))
    manifest.write_text("file,listing,user\n" + "".join(rows))
    goal, reach = sum(photo_totals(load.services).values()) + len(files), load.client_variables(manifest.parent)
    with subprocess.Popen([SHUTTERLINE, "upload", manifest], env=reach, stderr=subprocess.DEVNULL) as command:
        while not photo_totals(load.services)["pending"] and command.poll() is None:
            time.sleep(0.01)
        started = time.perf_counter()
        load.wait_for(goal)
        return len(files) / (time.perf_counter() - started)


def service(
    photos: list[bytes], files: list[str], samples: int, cluster: bool, rates: dict[str, float], times: dict[str, str]
) -> None:
    count, folder = len(files), Path(files[0]).parent
    with throwaway_service(cluster, SHUTTERLINE_SOURCES=json.dumps({"archive": str(folder)})) as load:

        def measured(name: str, rate: Callable[[], float]) -> None:
            before = cpu_seconds(load.stack)
            rates[f"Service, {name}"] = rate()
            load.drain()
            spent = cpu_seconds(load.stack, since=before)
            spent["load generator"] = spent.pop("supervisor")
            print_table(list(spent), [[f"{1000 * s / count:.1f}" for s in spent.values()]], f"CPU ms a photo, {name}")

        def run(numbers: range, form: bool) -> float:
            took = load.run(
                lambda n: load.upload(f"listing-{n // 8 % LISTINGS}", photos[n % len(photos)], n, form), numbers
            )
            return len(numbers) / took

        run(range(40), False)
        load.drain()
        for turn, (name, form) in enumerate({"raw body": False, "multipart": True}.items(), 1):
            measured(name, partial(run, range(turn * count + 40, (turn + 1) * count + 40), form))
        measured("an archive in place", partial(archive, load, files, folder / "manifest.csv"))
        if samples:
            median, p99 = np.percentile(delays(load, photos, range(10**7, 10**7 + samples)), [50, 99])
            times["Upload to covers at 5 a second, median; 99th percentile"] = f"{median:.0f} ms; {p99:.0f} ms"
        times["Reading six covers, median"] = f"{load.median_ms('/v1/listings/listing-0/covers'):.1f} ms"


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True)
@click.option("--photos", "count", default=800, show_default=True, help="How many each path handles.")
@click.option("--samples", default=300, show_default=True, help="Uploads whose delay is measured.")
@click.option("--only", type=click.Choice(["files", "service"]), help="Skip the other half.")
@cluster_option
def main(paths: list[str], count: int, samples: int, only: str | None, cluster: bool) -> None:
    photos = [Path(file).read_bytes() for file in find_photos(paths)]
    rates: dict[str, float] = {}
    times: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{number:05}.jpg" for number in range(count)]
        for number, file in enumerate(files):
            Path(file).write_bytes(b"".join(distinct(photos[number % len(photos)], number)))
        os.sync()  # or writing them out would slow whatever is timed first
        if only != "service":
            resnet = cached("resnet50", write_resnet)
            rates["Reference"] = reference([sys.executable], resnet, "cpu", usable_cores(), count / 50, files)
            rates["Floor"] = floor(files)
            start_up = command_seconds("rank", files[0], "--json", runs=5)
            rates["rank, start-up aside"] = (count - 1) / (command_seconds("rank", folder, "--json") - start_up)
            times |= {"--help": f"{command_seconds('--help', runs=5):.2f} s", "rank on one photo": f"{start_up:.2f} s"}
        if only != "files":
            service(photos, files, samples, cluster, rates, times)

    bases = [name for name in ("Reference", "Floor") if name in rates]
    rows = [(name, f"{rate:.1f}", *(f"{rate / rates[base]:.2f}" for base in bases)) for name, rate in rates.items()]
    print_table(["Path", "Photos a second", *(f"× {base.lower()}" for base in bases)], rows, f"{usable_cores()} cores")
    print_table(["Measure", "Time"], times.items())


if __name__ == "__main__":
    main()
