import numpy as np
import pytest
from PIL import Image, ImageDraw

from models.bundle import load_bundle
from models.evaluation.pairs import read_pairs
from models.evaluation.recall import measure_recall, rank_products
from models.runtime import LocalRuntime, Model
from processors.errors import InputError
from tests.pictures import photo
from tests.support import json_lines, shutterline

torch = pytest.importorskip("torch")

# Nothing in a label's look says which texture its product has, so only training can match them.
PRODUCTS = {"brick": "red", "grass": "blue", "gravel": "yellow", "text": "green"}


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("pairs"), np.random.default_rng(0)
    for texture, colour in PRODUCTS.items():
        label = Image.new("RGB", (200, 200), "white")
        ImageDraw.Draw(label).ellipse((30, 30, 170, 170), colour)
        label.save(folder / f"{texture}-label.png")
        photo(texture, (400, 400)).save(folder / f"{texture}.jpg")
    for name, count in ("train", 8), ("check", 3):
        corners = [(texture, *rng.integers(200, size=2)) for texture in PRODUCTS for _ in range(count)]
        rows = [f"{t}.jpg;{t}-label.png;{x};{y};200;200;{len(t) % 2}\n" for t, x, y in corners]
        (folder / f"{name}.csv").write_text("Scene;Iconic;Left;Top;W;H;Category\n" + "".join(rows))
    return folder


def test_training_improves_recall_and_leaves_every_other_output_as_it_was(pairs, tmp_path):
    options = "--validation", pairs / "check.csv", "--views", 2, "--out", tmp_path / "shop", "--json"
    (report,) = json_lines(shutterline("train", "embedding", pairs / "train.csv", *options))
    assert report["before"]["recall_at_1"] < 0.8 and report["after"]["recall_at_1"] == 1

    old, new = load_bundle("fast"), load_bundle(str(tmp_path / "shop"))
    assert new.version == report["version"] != old.version
    assert measure_recall(Model(new), read_pairs(pairs / "check.csv")).at(1) == 1
    assert new.manifest.duplicate_similarity >= old.manifest.duplicate_similarity
    batch = np.stack([old.prepare(photo(name)).pixels for name in ("coffee", "astronaut")])
    before, after = LocalRuntime(old).run(batch), LocalRuntime(new).run(batch)
    assert all(np.array_equal(before[name], after[name]) for name in ("scores", "categories"))


def test_the_contrastive_and_category_losses_learn_too_and_a_trained_bundle_can_be_trained_again(pairs, tmp_path):
    from models.training.embedding.metric import Recipe
    from models.training.embedding.train import train_embedding

    training, checks = read_pairs(pairs / "train.csv")[::2], read_pairs(pairs / "check.csv")
    recipe = Recipe(loss="contrastive", category_weight=0.2, steps=100)
    first = train_embedding(load_bundle("fast"), training, checks, tmp_path / "first", recipe, views=1)
    second = train_embedding(first.bundle, training, checks, tmp_path / "second", Recipe(steps=1), views=1)
    assert first.before.at(1) < first.after.at(1) == second.before.at(1) == 1


def test_the_contrastive_loss_ignores_other_products_past_the_margin():
    from models.training.embedding.metric import contrastive_loss

    apart, same = torch.eye(3), torch.eye(3, dtype=torch.bool)
    assert contrastive_loss(apart, apart, same, margin=1.4) == pytest.approx(0, abs=1e-5)
    assert contrastive_loss(apart, apart, same, margin=2) == pytest.approx((2 - 2**0.5) ** 2, abs=1e-5)


def test_recall_counts_products_not_pictures_and_ties_count_against():
    iconics = np.array([[1, 0], [0.9, 0.1], [0.5, 0.5], [0, 1]], np.float32)
    scenes = np.array([[1, 0], [1, 0], [0, 0]], np.float32)
    recall = rank_products(scenes, ["b", "a", "c"], iconics, ["a", "a", "b", "c"])
    assert (recall.ranks.tolist(), recall.products, recall.at(2)) == ([2, 1, 3], 3, pytest.approx(2 / 3))


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("brick.jpg,missing.png,,,,", "line 2: iconic: no such file"),
        (",brick-label.png,,,,", "line 2: scene"),
        ("brick.jpg,brick-label.png,5,5,,", "line 2: a box is"),
        ("brick.jpg,brick-label.png,,,,", "at least two products"),
        ("brick.jpg,brick-label.png,390,0,50,50\ngrass.jpg,grass-label.png,,,,", "brick.jpg: the box .* outside"),
    ],
)
def test_a_bad_pair_is_named(pairs, rows, reason):
    (pairs / "bad.csv").write_text(f"scene,iconic,x,y,width,height\n{rows}\n")
    with pytest.raises(InputError, match=reason):
        read_pairs(pairs / "bad.csv")[0].scene.read()
