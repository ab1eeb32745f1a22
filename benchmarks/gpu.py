"""The model through a real Triton: agreement with the CPU, rates by batch size, and whole photos beside the reference.

PATHS are camera JPEGs. It installs Triton and ONNX Runtime's GPU build into the cache, and needs the `train` extra to
write the reference's ResNet-50. With --device cpu it runs anywhere, which checks the benchmark and measures no GPU.
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from itertools import cycle, islice
from pathlib import Path
from threading import Barrier

import click
import numpy as np

from models.bundle import Bundle, load_bundle
from models.runtime import LocalRuntime, Model
from models.triton.client import TritonRuntime
from processors.cores import usable_cores
from processors.images.facts import read_photo
from shutterline.offline.files import find_photos, read_file
from shutterline.output import print_table
from tests.triton_server import runtime_package, triton_server, why_no_triton

PHOTOS_A_CALL = 8
Step = Callable[[], int]


def inference(bundle: Bundle, address: str, size: int) -> Step:
    side, runtime = bundle.manifest.input_size, TritonRuntime(bundle, address, timeout=600)
    batch = np.random.default_rng(0).integers(0, 256, (size, side, side, 3), np.uint8)
    return lambda: len(runtime.run(batch)["scores"])


def whole_photos(bundle: Bundle, address: str, files: list[str]) -> Step:
    model, waiting = Model(bundle, TritonRuntime(bundle, address, timeout=600)), cycle(files)
    return lambda: len(
        model.judge([bundle.prepare(read_photo(read_file(f))[1]) for f in islice(waiting, PHOTOS_A_CALL)])
    )


def client(make: Callable[[], Step], ready: Barrier, seconds: float) -> tuple[int, float]:
    step = make()
    step()
    ready.wait(600)
    start, photos = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        photos += step()
    return photos, time.perf_counter() - start


def rate(make: Callable[[], Step], clients: int, seconds: float) -> str:
    """Photos a second over several processes, which start together once each is warm."""
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(clients, spawn) as pool:
        ready = manager.Barrier(clients)
        runs = [pool.submit(client, make, ready, seconds) for _ in range(clients)]
        photos, times = zip(*(run.result() for run in runs), strict=True)
    return f"{sum(photos) / max(times):,.1f} photos/s"


def agreement(bundle: Bundle, address: str, files: list[str]) -> dict[str, str]:
    inputs = [bundle.prepare(read_photo(read_file(file))[1]) for file in files[:200]]
    served = Model(bundle, TritonRuntime(bundle, address, timeout=600)).judge(inputs)
    on_cpu = Model(bundle, LocalRuntime(bundle, usable_cores())).judge(inputs)
    pairs = list(zip(served, on_cpu, strict=True))
    return {
        "Largest difference in quality": f"{max(abs(a.quality - b.quality) for a, b in pairs):.6f}",
        "Largest difference in logo": f"{max(abs(a.logo - b.logo) for a, b in pairs):.6f}",
        "Same category": f"{sum(a.category == b.category for a, b in pairs)} of {len(pairs)}",
        "Lowest cosine of embeddings": f"{min(float(a.vector @ b.vector) for a, b in pairs):.6f}",
    }


def reference(folder: Path, device: str, files: list[str], threads: int, seconds: float) -> str:
    """It runs in an environment of its own, since the two builds of ONNX Runtime cannot share one."""
    from benchmarks import speed  # not at the top, where every client process would import the service

    speed.write_resnet(folder, PHOTOS_A_CALL, pretrained=False)  # random weights take as long as trained ones
    packages = [runtime_package(device == "gpu"), f"pyvips[binary]=={version('pyvips')}"]
    command = [sys.executable, "-m", "uv", "run", "--quiet", "--no-project", "--isolated", "--python", sys.executable]
    command += [f"--with={package}" for package in packages]
    return f"{speed.reference(command, folder, device, threads, seconds, files):,.1f} photos/s"


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True)
@click.option("--device", type=click.Choice(["gpu", "cpu"]), default="gpu", show_default=True)
@click.option("--model", "models", multiple=True, default=["fast", "accurate"], show_default=True)
@click.option("--batch", "batches", multiple=True, type=int, default=[1, 8, 32, 128], show_default=True)
@click.option("--clients", default=8, show_default=True, help="Processes that call Triton with ready pixels.")
@click.option("--seconds", default=10.0, show_default=True, help="Of each measurement.")
def main(paths: list[str], device: str, models: list[str], batches: list[int], clients: int, seconds: float) -> None:
    if reason := why_no_triton():
        raise click.ClickException(reason)
    files = find_photos(paths)
    # Two a core, so that a core decodes while its other client waits for the network.
    decoders = 2 * usable_cores()
    with tempfile.TemporaryDirectory() as scratch:
        for bundle in map(load_bundle, models):
            with triton_server(Path(scratch, bundle.version), bundle, device=device, instances=2) as triton:
                rows = agreement(bundle, triton.address, files)
                for size in batches:
                    make = partial(inference, bundle, triton.address, size)
                    rows[f"{clients} clients, {size} a call"] = rate(make, clients, seconds)
                rows["Whole photos"] = rate(partial(whole_photos, bundle, triton.address, files), decoders, seconds)
            print_table(["Measure", "Result"], rows.items(), f"{bundle.version} through Triton, {device}")
        rows = {"Whole photos": reference(Path(scratch), device, files, decoders, seconds)}
        print_table(["Measure", "Result"], rows.items(), f"libvips and ResNet-50, {device}")


if __name__ == "__main__":
    main()
