import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from scipy.stats import spearmanr
from skimage import data
from sklearn.metrics import roc_auc_score

from models.bundle import derive_bundle, load_bundle
from models.evaluation.statistics import auc, estimate, rank_correlation, resample, worst_mistakes
from models.manifest import Logistic
from processors.bootstrap import Estimate
from shutterline.cli import main

NAMES = ("coffee", "chelsea", "astronaut", "rocket")


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=4, max_size=40))
def test_statistics_match_the_libraries_with_ties(rows):
    scores, good = map(np.array, zip(*rows, strict=True))
    assume(len(set(good)) == 2 and len(set(scores)) > 1)
    assert auc(scores, good) == pytest.approx(roc_auc_score(good, scores))
    assert rank_correlation(scores, good.astype(float)) == pytest.approx(spearmanr(scores, good)[0], abs=1e-9)


def test_statistics_give_a_value_for_each_row_of_scores_and_nan_when_the_truth_never_varies():
    scores, good = np.array([[1, 2, 3, 4], [4, 3, 2, 1], [5, 5, 5, 5]]), np.array([0, 0, 1, 1])
    assert auc(scores, good).tolist() == [1, 0, 0.5]
    assert rank_correlation(scores, np.arange(4)) == pytest.approx([1, -1, 0])
    assert np.isnan([auc(scores, np.ones(4)), rank_correlation(scores, np.ones(4))]).all()


def test_a_small_steady_gain_is_significant_though_the_intervals_overlap():
    rng = np.random.default_rng(0)
    good, noise = np.arange(300) % 2, rng.normal(size=300)
    worse, better = good + noise, 1.15 * good + noise
    assert estimate(auc, better, good).low < estimate(auc, worse, good).high
    assert Estimate.of(resample(auc, better, good) - resample(auc, worse, good)).low > 0


def test_the_worst_mistakes_come_first():
    scores, good = np.array([0.9, 0.6, 0.1, 0.2, 0.3, 0.95]), np.array([0, 0, 0, 1, 1, 1])
    assert worst_mistakes(scores, good, 5) == ([0, 1], [3, 4])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judged")
    for kind, radius in ("good", 0), ("bad", 8):
        (folder / kind).mkdir()
        for name in NAMES:
            Image.fromarray(getattr(data, name)()).filter(ImageFilter.GaussianBlur(radius)).save(
                folder / kind / f"{name}.jpg"
            )
    (folder / "bad" / "broken.jpg").write_bytes(b"not a photo")
    return folder


def evaluate(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def quality_lines(result):
    assert result.exit_code == 0, result.output
    return [line for line in map(json.loads, result.stdout.splitlines()) if line["output"] == "quality"]


def test_two_bundles_are_compared_and_the_report_shows_mistakes(folder, tmp_path):
    fast = load_bundle("fast")
    backwards = fast.manifest.calibration.model_copy(update={"quality": Logistic(technical=-1)})
    other = derive_bundle(fast, tmp_path / "backwards", fast.onnx_path.read_bytes(), calibration=backwards)
    report = tmp_path / "report.html"
    models = ["--model", "fast", "--model", other.folder]
    result = evaluate("--good", folder / "good", "--bad", folder / "bad", *models, "--html", report, "--json")
    first, second = quality_lines(result)
    assert (first["photos"], first["value"], first["gain"]) == (8, 1, None)
    assert (second["model"], second["value"], second["gain"]["high"]) == (other.version, 0, -1)
    assert "broken.jpg" in result.stderr
    assert report.read_text().count("data:image/svg+xml") == 3
    assert report.read_text().count("data:image/jpeg") == 8


def test_ratings_as_a_spreadsheet_saves_them(folder, tmp_path):
    rows = [f"{kind}\\{name}.jpg;{rating}" for kind, rating in (("good", "4,5"), ("bad", "1")) for name in NAMES]
    (tmp_path / "ratings.csv").write_text("\n".join(["Survey", "Image Name;MOS", *rows, rows[0], "gone.jpg;3", "x;"]))
    result = evaluate(
        "--ratings", tmp_path / "ratings.csv", "--photos", folder, "--json", "--html", tmp_path / "r.html"
    )
    [line] = quality_lines(result)
    assert (line["metric"], line["photos"]) == ("rank_correlation", 8)
    assert line["value"] > 0.85
    assert "gone.jpg" in result.stderr


def test_recall_counts_the_scenes_whose_own_product_is_nearest(folder, tmp_path):
    for name in NAMES:
        Image.open(folder / "good" / f"{name}.jpg").rotate(8).reduce(2).save(tmp_path / f"{name}.jpg")
    rows = [f"{name}.jpg,{folder}/good/{name}.jpg" for name in NAMES]
    mislabelled = f"coffee.jpg,{folder}/good/rocket.jpg"
    (tmp_path / "pairs.csv").write_text("\n".join(["scene,iconic", *rows, mislabelled]))
    result = evaluate("--pairs", tmp_path / "pairs.csv", "--json", "--html", tmp_path / "r.html")
    recalls = {line["metric"]: line["value"] for line in map(json.loads, result.stdout.splitlines())}
    assert recalls == {"recall_at_1": 0.8, "recall_at_5": 1, "recall_at_10": 1}
    assert (tmp_path / "r.html").read_text().count("data:image/jpeg") == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [("a.jpg,good", "line 2"), ("a.jpg,1", "--photos"), ("good/coffee.jpg,1\ngood/rocket.jpg,1", "must differ")],
)
def test_unusable_ratings_are_refused(folder, tmp_path, rows, message):
    (tmp_path / "ratings.csv").write_text(f"file,rating\n{rows}\n")
    result = evaluate("--ratings", tmp_path / "ratings.csv", "--photos", folder)
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_photo_cannot_be_both_good_and_bad(folder):
    assert "both the good and the bad" in evaluate("--good", folder, "--bad", folder / "bad").stderr
