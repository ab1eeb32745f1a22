"""`train quality` and `train categories`, on crops of scikit-image's photographs."""

import io
import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageOps
from skimage import data

from models.bundle import derive_bundle, load_bundle
from models.runtime import Model
from shutterline.cli import main
from tests.support import analysed, environment

pytest.importorskip("torch")
import torch

from models.training import export, quality

PHOTOS = [Image.fromarray(getattr(data, name)()) for name in ("coffee", "chelsea", "astronaut", "rocket")]
CAMERAS = {"dslr": ("Canon", "Canon EOS 5D Mark III"), "phone": ("Apple", "iPhone 12")}
QUICK = ["--epochs", "2", "--batch", "8", "--share", "1", "--json"]


def crop(photo, number):
    return ImageOps.crop(photo, (4 * number, 2 * number, 60 - 3 * number, 5))


def shot(kind, number):
    """On this site the DSLRs shoot in black and white, which the shipped model cannot know."""
    image, exif, saved = crop(PHOTOS[number % 4], number), Image.Exif(), io.BytesIO()
    exif[0x10F], exif[0x110], exif[0x13B] = *CAMERAS[kind], f"Photographer {number // 2}"
    (image.convert("L") if kind == "dslr" else image).save(saved, "JPEG", exif=exif)
    return saved.getvalue()


def train(*arguments, env=None):
    return CliRunner().invoke(main, ["train", *map(str, arguments)], env=env, catch_exceptions=False)


def judge(bundle, images):
    model = Model(load_bundle(str(bundle)))
    return model.judge([model.bundle.prepare(image.convert("RGB")) for image in images])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    for kind in CAMERAS:
        for number in range(14):
            (folder / f"{kind}{number}.jpg").write_bytes(shot(kind, number))
    PHOTOS[0].save(folder / "no-exif.jpg")
    return folder


@pytest.fixture(scope="module")
def tuned(library, tmp_path_factory):
    out = tmp_path_factory.mktemp("out") / "site"
    result = train("quality", library, "--out", out, *QUICK)
    assert result.exit_code == 0, result.output
    return out, json.loads(result.stdout)


def test_quality_follows_the_camera_and_the_other_outputs_stay(tuned):
    out, report = tuned
    assert report["split_by"] == "photographer"
    assert report["training"] + report["validation"] + report["test"] == 28
    assert [path.name for path in out.parent.iterdir()] == ["site"]
    colour, grey = judge(out, PHOTOS), judge(out, [photo.convert("L") for photo in PHOTOS])
    assert all(dslr.quality > phone.quality for dslr, phone in zip(grey, colour, strict=True))
    for old, new in zip(judge("fast", PHOTOS), colour, strict=True):
        assert new.vector @ old.vector > 0.97
        assert (new.category, new.subject) == (old.category, old.subject)
        assert (new.people, new.overlay, *new.focus) == pytest.approx((old.people, old.overlay, *old.focus), abs=0.1)


def test_a_bundle_that_knows_no_subjects_can_still_be_tuned(library, tmp_path):
    fast = load_bundle("fast")
    network, _ = export.load_network(fast)
    del network.heads.content
    network.heads.categories = torch.nn.Linear(network.heads.mix.out_features, len(fast.manifest.labels))
    graph = export.export_network(network, 224).SerializeToString()
    old = derive_bundle(fast, tmp_path / "old", graph, format=1, fit="crop", subjects=())
    assert train("quality", library, "--out", tmp_path / "site", "--model", old.folder, "--epochs", 1).exit_code == 0
    assert judge(tmp_path / "site", PHOTOS[:1])[0].subject is None


def test_an_interrupted_run_resumes_to_the_same_bundle(library, tuned, tmp_path, monkeypatch):
    save = quality.Trainer._save

    def save_and_stop(trainer):
        save(trainer)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(quality, "CHECKPOINT_STEPS", 2)
        patch.setattr(quality.Trainer, "_save", save_and_stop)
        assert train("quality", library, "--out", tmp_path / "site", *QUICK).exit_code == 1
    assert "--restart" in train("quality", library, "--out", tmp_path / "site", *QUICK, "--seed", 1).stderr
    result = train("quality", library, "--out", tmp_path / "site", *QUICK)
    assert "Resuming at step 2" in result.stderr
    assert json.loads(result.stdout)["model"] == tuned[1]["model"]


def test_shape_is_hidden():
    square = PHOTOS[2]
    assert (quality.disguise(ImageOps.expand(square, (90, 0)), 224, None) == quality.disguise(square, 224, None))[
        :, 2:-2
    ].all()
    assert quality.disguise(PHOTOS[0], 224, np.random.default_rng(0)).shape == (224, 224, 3)


def test_stored_renditions_are_split_by_user(services, tmp_path):
    from processors.images.facts import read_photo

    version = load_bundle("fast").version
    for kind in CAMERAS:
        for number in range(10):
            event = analysed(f"{kind}{number}", model=version, user=f"user{number}")
            services.photos.apply([event.model_copy(update={"facts": read_photo(shot(kind, number))[0]})])
            services.blobs.put(services.photos.load([f"{kind}{number}"])[0].rendition, shot(kind, number))
    result = train(
        "quality", "--stored", "--out", tmp_path / "site", "--epochs", 1, "--json", env=environment(services.config)
    )
    assert result.exit_code == 0, result.output
    assert json.loads(result.stdout).items() >= {"training": 16, "test": 2, "split_by": "photographer"}.items()


def test_photos_without_cameras_are_refused_and_leave_nothing(library, tmp_path):
    result = train("quality", library / "no-exif.jpg", "--out", tmp_path / "site")
    assert "at least 10 photos" in result.stderr
    assert not list(tmp_path.iterdir())


def label_folders(root, labels, count=5):
    for label, photo in zip(labels, PHOTOS, strict=False):
        (root / label).mkdir(parents=True)
        for number in range(count):
            crop(photo, number + 1).save(root / label / f"{number}.jpg")
    return root


def test_own_categories_change_nothing_else_and_can_be_trained_on_again(library, tmp_path):
    three, two = tmp_path / "three", tmp_path / "two"
    train("categories", label_folders(tmp_path / "a", ["Tea & Coffee", "Cats", "Équipe"]), "--out", three)
    train("categories", label_folders(tmp_path / "b", ["cups", "pets"]), "--out", two, "--model", three)
    assert [judgement.category for judgement in judge(three, PHOTOS[:3])] == ["tea & coffee", "cats", "équipe"]
    assert [judgement.category for judgement in judge(two, PHOTOS[:2])] == ["cups", "pets"]
    changed = {"model", "category", "category_probability"}
    assert judge(two, PHOTOS)[0].model_dump(exclude=changed) == judge("fast", PHOTOS)[0].model_dump(exclude=changed)
    train("quality", library, "--out", tmp_path / "both", "--model", two, "--epochs", 1)
    assert [judgement.category for judgement in judge(tmp_path / "both", PHOTOS[:2])] == ["cups", "pets"]


@pytest.mark.parametrize(
    ("labels", "count", "message"),
    [(["one"], 5, "2 to 100"), (["a", "b:c"], 5, "rename"), (["a", "b"], 2, "at least 5")],
)
def test_unusable_label_folders_are_refused(tmp_path, labels, count, message):
    result = train("categories", label_folders(tmp_path / "labels", labels, count), "--out", tmp_path / "out")
    assert result.exit_code == 1
    assert message in result.stderr
