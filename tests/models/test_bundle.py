import json
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from models.bundle import derive_bundle, load_bundle, read_manifest
from models.manifest import Manifest
from models.runtime import Model
from processors.errors import InputError


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(load_bundle("fast").folder, tmp_path / "copy")


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_copy_or_a_pickle_is_the_same_version(copy):
    fast = load_bundle("fast")
    assert re.fullmatch(r"fast-[0-9a-f]{10}", fast.version)
    assert load_bundle(str(copy)).version == pickle.loads(pickle.dumps(fast)).version == fast.version


def test_fast_is_at_most_20_megabytes():
    assert sum(file.stat().st_size for file in load_bundle("fast").folder.iterdir()) <= 20e6


def test_another_calibration_is_another_version(copy):
    calibration = load_bundle("fast").manifest.calibration.model_dump()
    calibration["quality"]["offset"] += 1
    edit_manifest(copy, calibration=calibration)
    assert load_bundle(str(copy)).version != load_bundle("fast").version


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"format": 3, "novelty": 1}, "upgrade"), ({"labels": ["one"]}, "labels"), ({"input_sise": 9}, "input_sise")],
)
def test_a_bad_manifest_is_refused_with_the_cause(copy, changes, message):
    edit_manifest(copy, **changes)
    with pytest.raises(InputError, match=message):
        load_bundle(str(copy))


def test_a_manifest_that_is_not_json_is_refused(copy):
    (copy / "manifest.json").write_bytes(b"\xff{")
    with pytest.raises(InputError, match="not JSON"):
        load_bundle(str(copy))


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(InputError, match="fast, accurate, or a folder"):
        load_bundle("quick")


def test_a_truncated_network_is_refused(copy):
    (copy / "model.onnx").write_bytes((copy / "model.onnx").read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        Model(load_bundle(str(copy)))


def test_a_derived_bundle_is_named_after_its_folder_and_overwrites_nothing(tmp_path):
    fast, folder = load_bundle("fast"), tmp_path / "My Bar (2)"
    derived = derive_bundle(fast, folder, fast.onnx_path.read_bytes())
    assert load_bundle(str(folder)).version == derived.version
    assert derived.version.startswith("my-bar-2-")
    with pytest.raises(InputError, match="already exists"):
        derive_bundle(fast, folder, b"")
    assert [path.name for path in tmp_path.iterdir()] == [folder.name]


def test_accurate_downloads_nothing_until_its_network_is_needed(tmp_path, monkeypatch):
    monkeypatch.setenv("SHUTTERLINE_CACHE", str(tmp_path))
    monkeypatch.setattr("models.bundle.find_spec", lambda name: None)
    bundle = load_bundle("accurate")
    assert bundle.version.startswith("accurate-")
    with pytest.raises(InputError, match="`accurate` extra"):
        Model(bundle)
    assert not list(tmp_path.iterdir())


def test_serving_imports_no_training_library():
    script = """
import sys
from models.bundle import load_bundle
from models.runtime import Model
bundle = load_bundle("fast")
assert "onnxruntime" not in sys.modules
Model(bundle)
assert not {"torch", "onnx", "sklearn", "scipy"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_stored_bundle_keeps_its_version():
    """Stored judgements are keyed by it, so a change to `Manifest` must leave the versions of old bundles alone."""
    blend = {"technical": 1}
    shipped = load_bundle("fast").manifest.calibration.logo
    calibration = dict.fromkeys(["quality", "technical", "appeal", "camera"], blend)
    manifest = Manifest(
        name="stored",
        architecture="mobilenet",
        input_size=224,
        fit="crop",
        labels=("food", "other"),
        calibration=calibration | {"logo": dict.fromkeys(type(shipped).model_fields, 1)},
        embedding_size=8,
        duplicate_similarity=0.7,
        subject_similarity=0.4,
    )
    assert manifest.version == "stored-1499a59f2b"


@pytest.mark.parametrize("version", ["fast-b5e9bee4ed", "accurate-38929495a1"])
def test_the_bundles_of_the_first_release_keep_their_versions(version):
    manifest = read_manifest(Path(__file__).parent / "released" / version.partition("-")[0])
    assert manifest.version == version
    assert manifest.outputs == ("scores", "categories", "embedding")
