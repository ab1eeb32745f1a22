"""Kafka and Redis, downloaded once into the user's cache."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from filelock import FileLock

from models.bundle import cache_folder
from processors.errors import Unavailable
from shutterline.output import note, progress

KAFKA_VERSION = "4.4.0"
REDIS_VERSION = "8.8.0"
JARS = Path(__file__).with_name("kafka-jars.txt")


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder of the cache, filled by one process at a time. One that an interrupted run left is filled afresh."""
    folder = cache_folder() / name
    complete = folder / ".complete"
    if not complete.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{name}.lock")):
            if not complete.exists():
                # Filled in place, since conda packages record their own location.
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                complete.touch()
    return folder


def kafka_jars() -> Path:
    """The folder that holds Kafka's class path."""
    pins = JARS.read_text()
    jars = dict(line.split() for line in pins.splitlines() if not line.startswith("#"))
    return _download(
        f"Apache Kafka {KAFKA_VERSION}",
        f"kafka-{KAFKA_VERSION}-{hashlib.sha256(pins.encode()).hexdigest()[:8]}",
        lambda folder: _fetch_jars(jars, folder),
        "name a Maven repository in SHUTTERLINE_MAVEN_MIRROR, or a Kafka of your own in SHUTTERLINE_KAFKA=host:9092",
    )


def redis_program() -> Path:
    folder = _download(
        f"Redis {REDIS_VERSION}",
        f"redis-{REDIS_VERSION}",
        lambda folder: install_conda([f"redis-server =={REDIS_VERSION}"], folder),
        "name a copy of conda-forge in SHUTTERLINE_CONDA_MIRROR, "
        "or a Redis of your own in SHUTTERLINE_REDIS=redis://host:6379",
    )
    return folder / "bin" / "redis-server"


def _download(title: str, name: str, fetch: Callable[[Path], None], advice: str) -> Path:
    def fill(folder: Path) -> None:
        note(f"Downloading {title} into {folder.parent}, once.")
        try:
            fetch(folder)
        except Exception as error:  # jgo's errors have no common base
            raise Unavailable(
                f"Could not download {title}: {_without_passwords(str(error))}\n"
                f"Check the network and HTTPS_PROXY, or {advice}."
            ) from None

    return cached(name, fill)


def _without_passwords(text: str) -> str:
    return re.sub(r"://[^/@\s]*@", "://", text)


def maven_mirror() -> str | None:
    """The repository that stands in for Maven Central: ours to name, or the one in Maven's own settings."""
    if named := os.environ.get("SHUTTERLINE_MAVEN_MIRROR"):
        return named
    settings = Path.home() / ".m2" / "settings.xml"
    for mirror in ElementTree.parse(settings).findall(".//{*}mirror") if settings.exists() else []:
        covers = {part.strip() for part in mirror.findtext("{*}mirrorOf", "").split(",")}
        if covers & {"*", "central", "external:*"} and "!central" not in covers:
            return mirror.findtext("{*}url", "").strip()
    return None


def _fetch_jars(jars: dict[str, str], folder: Path) -> None:
    from jgo.maven import MavenContext

    mirror = maven_mirror()
    maven = MavenContext(
        repo_cache=folder / "incoming", remote_repos={"mirror": mirror.rstrip("/")} if mirror else None, timeout=30
    )

    def fetch(coordinates: str) -> None:
        jar = maven.create_dependency(coordinates).artifact.resolve()
        if hashlib.sha256(jar.read_bytes()).hexdigest() != jars[coordinates]:
            raise ValueError(f"{jar.name} does not have the expected checksum")
        shutil.copyfile(jar, folder / jar.name)

    with ThreadPoolExecutor(6) as pool, progress() as bar:
        for _ in bar.track(pool.map(fetch, jars), total=len(jars), description="Kafka's jars"):
            pass
    shutil.rmtree(folder / "incoming")


def install_conda(specs: Sequence[str], prefix: Path) -> None:
    """In a process of its own: rattler's threads panic if Python exits under them, and it keeps much memory."""
    command = [sys.executable, "-P", "-m", "shutterline.stack.conda", str(prefix), *specs]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout.strip() or f"the installer ended with status {done.returncode}")
