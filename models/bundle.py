"""A bundle is a folder with an ONNX file and a manifest. Loading one reads only the manifest."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from platformdirs import user_cache_path
from pydantic import ValidationError

from models.manifest import FORMAT, Manifest
from processors.errors import InputError, explain
from processors.images.decode import model_input
from processors.scoring import histogram_entropy

SHIPPED = Path(__file__).parent / "bundles"
MANIFEST, NETWORK, TEXT_NETWORK, TOKENIZER = "manifest.json", "model.onnx", "text.onnx", "tokenizer.json"


@dataclass(frozen=True)
class ModelInput:
    pixels: NDArray[np.uint8]
    entropy: float


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    on_demand: bool = False
    """Whether the folder is made when a file of it is first needed. A worker that uses Triton never needs one."""

    @cached_property
    def version(self) -> str:
        return self.manifest.version

    @property
    def onnx_path(self) -> Path:
        return self.path(NETWORK)

    def path(self, file: str) -> Path:
        if self.on_demand and not self.folder.is_dir():
            _install_accurate(self.folder)
        return self.folder / file

    def prepare(self, image: Image.Image) -> ModelInput:
        return ModelInput(model_input(image, self.manifest.input_size, self.manifest.fit), histogram_entropy(image))


def load_bundle(name_or_folder: str) -> Bundle:
    """`fast`, `accurate`, or a folder. Write `./fast` for a folder that has one of those names."""
    if name_or_folder == "accurate":
        manifest = read_manifest(SHIPPED / "accurate")
        return Bundle(cache_folder() / "models" / manifest.version, manifest, on_demand=True)
    folder = SHIPPED / "fast" if name_or_folder == "fast" else Path(name_or_folder).expanduser().resolve()
    if not ((folder / MANIFEST).is_file() and (folder / NETWORK).is_file()):
        raise InputError(
            f"no model {name_or_folder!r}: give fast, accurate, or a folder that holds {MANIFEST} and {NETWORK}"
        )
    return Bundle(folder, read_manifest(folder))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        fields = json.loads(path.read_bytes())
        if isinstance(fields, dict) and isinstance(fields.get("format"), int) and fields["format"] > FORMAT:
            raise InputError(f"{path} has format {fields['format']}, and this release reads {FORMAT}: upgrade")
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{path} is not a bundle's manifest: {explain(error)}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from error


def check_network(bundle: Bundle) -> None:
    with bundle.onnx_path.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    if checksum != read_manifest(bundle.folder).checksum:
        raise InputError(f"{bundle.onnx_path} is damaged, or is not the file that its manifest describes")


def name_for(folder: Path) -> str:
    """A bundle's name, from its folder's."""
    return "-".join(re.findall(r"[a-z0-9]+", folder.resolve().name.lower()))[:60].strip("-") or "custom"


def check_vacant(folder: Path) -> None:
    """A service may be running on an existing bundle, so one is never overwritten."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists: name a new folder for the bundle")


def write_bundle(folder: Path, network: bytes, manifest: Manifest, extras: Mapping[str, Path] | None = None) -> Bundle:
    """Write the whole folder or nothing. `extras` are further files to copy into it."""
    check_vacant(folder)
    checksum = hashlib.sha256(network).hexdigest()
    manifest = manifest.model_copy(update={"checksum": checksum, "weights": manifest.weights or checksum})
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".bundle-") as scratch:
        draft = Path(scratch) / "bundle"
        draft.mkdir()
        (draft / NETWORK).write_bytes(network)
        (draft / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        for name, source in (extras or {}).items():
            shutil.copyfile(source, draft / name)
        draft.replace(folder)
    return Bundle(folder, manifest)


def derive_bundle(base: Bundle, folder: Path, network: bytes, **changes: Any) -> Bundle:
    """A new bundle with another network, named after its folder. `changes` are fields of the manifest."""
    fields = base.manifest.model_dump() | {"name": name_for(folder), "weights": ""} | changes
    manifest = Manifest.model_validate(fields)
    extras = {name: base.path(name) for name in (TEXT_NETWORK, TOKENIZER)} if manifest.text_tower else {}
    return write_bundle(folder, network, manifest, extras)


def cache_folder() -> Path:
    return Path(os.environ.get("SHUTTERLINE_CACHE") or user_cache_path("shutterline")).expanduser().resolve()


def _install_accurate(folder: Path) -> None:
    """Convert in a child process, which keeps PyTorch out of this one. Of several callers, one converts."""
    from filelock import FileLock

    needs_extra("accurate", "torch", "transformers", "onnxscript")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if folder.is_dir():
            return
        print("Downloading SigLIP (800 MB) and converting it. This is done once.", file=sys.stderr, flush=True)
        # -P: a folder named `models` in the working directory must not shadow this package.
        command = [sys.executable, "-P", "-m", "models.training.accurate", str(folder)]
        if subprocess.run(command, stdout=sys.__stderr__, check=False).returncode:
            raise InputError(
                "could not download and convert the accurate model from Hugging Face. Check the connection, "
                f"set HF_ENDPOINT to a mirror, or copy the folder {folder} from another machine"
            )


def needs_extra(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(f"this needs {' and '.join(missing)}: install Shutterline with its `{extra}` extra")
