"""What the shipped bundles say about scikit-image's photographs, which neither was trained on."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from skimage import data

from models.bundle import load_bundle
from models.runtime import Model
from models.training.spoil import SPOILERS, resaved
from processors.covers.candidates import SUSPICION
from processors.errors import InputError
from processors.images.decode import decode
from processors.scoring import histogram_entropy

PHOTOS = {name: Image.fromarray(getattr(data, name)()) for name in ("coffee", "chelsea", "astronaut", "rocket")}


@pytest.fixture(scope="module", params=["fast", "accurate"])
def model(request):
    if request.param == "accurate":
        pytest.importorskip("transformers")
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


def test_subjects_and_their_categories(originals):
    assert [judgement.subject for judgement in originals[:3]] == ["drink", "animal", "person"]
    assert [judgement.category for judgement in originals[:3]] == ["drink", "other", "other"]
    assert [judgement.people > SUSPICION for judgement in originals] == [False, False, True, False]


def test_a_person_outside_the_central_square_is_seen_and_looked_at(model):
    wide = Image.fromarray(data.brick()).convert("RGB").resize((900, 300))
    wide.paste(PHOTOS["astronaut"].crop((80, 20, 380, 320)))
    left, right = judge(model, [wide, ImageOps.mirror(wide)])
    assert min(left.people, right.people) > SUSPICION
    assert left.focus[0] < 0.4 < 0.6 < right.focus[0]


def test_a_caption_is_an_overlay_and_a_small_watermark_is_not(model, originals):
    captioned, marked = PHOTOS["coffee"].copy(), PHOTOS["coffee"].copy()
    style = {"fill": "white", "anchor": "mm", "stroke_fill": "black"}
    ImageDraw.Draw(captioned).text((300, 340), "NEVER AGAIN", font_size=70, stroke_width=4, **style)
    ImageDraw.Draw(marked).text((550, 388), "photo by Sam", font_size=12, **style)
    overlays = [judgement.overlay > SUSPICION for judgement in (*judge(model, [captioned, marked]), *originals[:2])]
    assert overlays == [True, False, False, False]


def test_a_receipt_is_a_document(model):
    receipt = Image.new("RGB", (300, 520), "whitesmoke")
    items = "\n".join(f"{number} x ITEM {number * 137}          {number * 3}.50" for number in range(1, 13))
    text = f"CORNER STORE\nTAX INVOICE 00231\n\n{items}\n\nTOTAL   240.00\nCASH   250.00\nTHANK YOU"
    ImageDraw.Draw(receipt).text((150, 260), text, "dimgray", anchor="mm", align="center", font_size=17, spacing=7)
    assert judge(model, [receipt])[0].subject == "document"


@pytest.mark.parametrize("kind", SPOILERS)
def test_a_photo_outranks_its_spoiled_copy(model, originals, kind):
    rng = np.random.default_rng(0)
    copies = judge(model, [SPOILERS[kind](photo, 0.7, rng) for photo in PHOTOS.values()])
    worse = [copy.quality < original.quality for copy, original in zip(copies, originals, strict=True)]
    assert all(worse[:3] if kind == "washed_out" else worse)  # The rocket stands at dusk, and can take more light.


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


def test_real_listing_photos_get_their_category(shared_data):
    model = Model(load_bundle("fast"))
    rows = [line.split(",") for line in (shared_data / "categories" / "labels.csv").read_text().splitlines()]
    labels = {file: label for file, label, split in rows if split == "test"}
    judged = judge(model, [decode((shared_data / "categories" / file).read_bytes()).image for file in labels])
    assert np.mean([j.category == label for j, label in zip(judged, labels.values(), strict=True)]) >= 0.9
    assert np.mean([j.logo >= 0.5 for j in judged]) <= 0.02
