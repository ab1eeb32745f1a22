"""What the shipped bundles say about scikit-image's photographs, which neither was trained on."""

import os

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from skimage import data

from models.bundle import load_bundle
from models.runtime import Model
from models.training.spoil import SPOILERS, resaved
from processors.errors import InputError
from processors.images.decode import decode
from processors.scoring import histogram_entropy

PHOTOS = {name: Image.fromarray(getattr(data, name)()) for name in ("coffee", "chelsea", "astronaut", "rocket")}


@pytest.fixture(scope="module", params=["fast", "accurate"])
def model(request):
    if request.param == "accurate" and not os.environ.get("SHUTTERLINE_TEST_ACCURATE"):
        pytest.skip("Set SHUTTERLINE_TEST_ACCURATE=1 to download and check the accurate model.")
    return Model(load_bundle(request.param))


def judge(model, images):
    return model.judge([model.bundle.prepare(image) for image in images])


@pytest.fixture(scope="module")
def originals(model):
    return judge(model, PHOTOS.values())


def test_a_batch_gives_what_single_photos_give(model, originals):
    assert judge(model, [PHOTOS["chelsea"]]) == [originals[1]]
    assert model.judge([]) == []
    assert len(originals[0].vector) == model.bundle.manifest.embedding_size


def test_categories(originals):
    assert [judgement.category for judgement in originals[:3]] == ["drink", "other", "other"]


@pytest.mark.parametrize("kind", SPOILERS)
def test_a_photo_outranks_its_spoiled_copy(model, originals, kind):
    rng = np.random.default_rng(0)
    copies = judge(model, [SPOILERS[kind](photo, 0.7, rng) for photo in PHOTOS.values()])
    assert all(copy.quality < original.quality for copy, original in zip(copies, originals, strict=True))


@pytest.mark.parametrize("change", [ImageOps.mirror, lambda image: resaved(image, 80)])
def test_mirroring_or_saving_again_keeps_the_score_and_makes_a_duplicate(model, originals, change):
    pairs = list(zip(judge(model, map(change, PHOTOS.values())), originals, strict=True))
    assert np.mean([abs(copy.quality - original.quality) for copy, original in pairs]) < 0.03
    assert min(copy.vector @ original.vector for copy, original in pairs) > model.bundle.manifest.duplicate_similarity


def test_a_crop_is_a_duplicate_and_another_photo_is_not(model, originals):
    [crop] = judge(model, [ImageOps.crop(PHOTOS["coffee"], (50, 30, 20, 20))])
    alike = [crop.vector @ original.vector >= model.bundle.manifest.duplicate_similarity for original in originals]
    assert alike == [True, False, False, False]


def test_logos_and_posters_are_caught_and_dark_photos_are_not(model, originals):
    poster = Image.new("RGB", (600, 400), "darkred")
    ImageDraw.Draw(poster).text((300, 200), "Karaoke\nevery Friday", "gold", anchor="mm", font_size=70)
    logo = Image.new("RGB", (500, 500), "white")
    ImageDraw.Draw(logo).regular_polygon((250, 200, 130), 6, fill="teal")
    ImageDraw.Draw(logo).text((250, 400), "HEXA", "black", anchor="mm", font_size=90)
    assert min(judgement.logo for judgement in judge(model, [poster, logo])) >= 0.5
    dark = judge(model, [photo.point(lambda level: level // 6) for photo in PHOTOS.values()])
    assert max(judgement.logo for judgement in [*originals, *dark]) < 0.5


@pytest.mark.parametrize("size", [(1, 1), (1, 500), (2000, 3)])
@pytest.mark.parametrize("colour", ["black", "white"])
def test_a_blank_sliver_scores_low(model, size, colour):
    [judgement] = judge(model, [Image.new("RGB", size, colour)])
    assert judgement.quality < 0.5


def test_words_find_photos_only_with_a_text_tower(model, originals):
    texts = ["a cup of espresso", "A Cat!", "a woman in a space suit " * 30, "rocket on its launch pad"]
    if model.bundle.manifest.text_tower:
        similarity = model.embed_text(texts) @ np.stack([judgement.vector for judgement in originals]).T
        assert similarity.argmax(1).tolist() == [0, 1, 2, 3]
    else:
        with pytest.raises(InputError, match="accurate"):
            model.embed_text(texts)


def test_entropy_counts_bits_a_pixel():
    assert histogram_entropy(Image.new("RGB", (9, 9), "red")) == 0
    assert histogram_entropy(Image.linear_gradient("L")) == pytest.approx(8)


def test_real_listing_photos_get_their_category(model, shared_data):
    rows = [line.split(",") for line in (shared_data / "categories" / "labels.csv").read_text().splitlines()]
    labels = {file: label for file, label, split in rows if split == "test"}
    judged = judge(model, [decode((shared_data / "categories" / file).read_bytes()).image for file in labels])
    assert np.mean([j.category == label for j, label in zip(judged, labels.values(), strict=True)]) >= 0.9
    assert np.mean([j.logo >= 0.5 for j in judged]) <= 0.02
