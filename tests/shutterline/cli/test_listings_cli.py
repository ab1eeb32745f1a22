import json

import pytest
from click.testing import CliRunner

from models.training.listings.examples import written_names
from processors.listings.rows import read_listings
from shutterline.cli import main


@pytest.fixture
def run(tmp_path):
    def run(command, content, *options):
        (tmp_path / "listings.csv").write_text(content, encoding="utf-8")
        return CliRunner().invoke(main, ["listings", command, str(tmp_path / "listings.csv"), *map(str, options)])

    return run


def lines(result):
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_classify_keeps_names_as_given_and_goes_on_past_a_bad_row(run):
    result = run("classify", "Name;Lat\n ELITE NAILS ;43,721\nBad;north\nSummer Gala 2026 @ The Pier;\n", "--json")
    assert [(line["name"], line["flagged"]) for line in lines(result)] == [
        (" ELITE NAILS ", False),
        ("Summer Gala 2026 @ The Pier", True),
    ]
    assert "line 3: latitude: not a number" in result.stderr


def test_the_threshold_is_a_flag_and_a_setting(run, monkeypatch):
    assert lines(run("classify", "name\nHarbour Bakery\n", "--json", "--threshold", 0))[0]["flagged"]
    monkeypatch.setenv("SHUTTERLINE_LISTINGS__THRESHOLD", "0")
    assert lines(run("classify", "name\nHarbour Bakery\n", "--json"))[0]["flagged"]


def test_the_table_says_why(run):
    assert '"party" +' in run("classify", "name\n[bold]Launch Party\n").stdout


def test_a_file_with_no_usable_row_fails(run):
    assert "no column named 'name'" in run("classify", "city\nPisa\n").stderr
    assert run("classify", "name,lat\nCafe,north\n").exit_code == 1


def test_a_blank_cell_is_unknown_but_an_empty_json_text_is_none(tmp_path):
    (tmp_path / "a.csv").write_text('name,phone,hours,review_dates\nA,,none,"2026-01-02, 2026-01-03"\n')
    (tmp_path / "a.jsonl").write_text('{"name": "A", "hours": "", "review_dates": ["2026-01-02", "2026-01-03"]}')
    (table,), (typed,) = read_listings(tmp_path / "a.csv"), read_listings(tmp_path / "a.jsonl")
    assert table.listing == typed.listing
    assert (table.listing.phone, table.listing.hours, len(table.listing.review_dates)) == (None, "", 2)


def test_evaluate_reports_by_threshold_and_feature(run):
    content = "name,label\nGala Night 2026,event\nHarbour Bakery,Business\nOdd,perhaps\nJazz Concert,yes\n"
    result = run("evaluate", content, "--json")
    (report,) = lines(result)
    assert (report["events"], report["businesses"], report["average_precision"]) == (2, 1, 1)
    assert next(rule["recall"] for rule in report["features"] if rule["name"] == "year") == 0.5
    assert "line 4: label" in result.stderr
    assert "Threshold" in run("evaluate", content).stdout


def test_trained_weights_can_be_used(run, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    import numpy as np

    from models.training.listings import network, train
    from processors.listings.names import load_names

    # The shipped vectors stand in for distilling them again, which takes a minute and a download.
    shipped = load_names()
    vectors = np.ascontiguousarray(shipped.arrays["vectors"][:, -8:])
    monkeypatch.setattr(train, "distil_vectors", lambda: (list(shipped.pieces.index), vectors))
    monkeypatch.setattr(train, "WRITTEN_NAMES", 10)
    monkeypatch.setattr(network, "EPOCHS", 1)
    names = [name for name, _ in written_names(["Cafe"], ["Talk"], 80)]
    content = "name,label\n" + "".join(f"{name} zorblat,event\n{name} quux,business\n" for name in names)
    blend, _ = lines(run("train", content, "--out", tmp_path / "own.npz", "--json"))
    assert blend["average_precision"] > 0.9
    monkeypatch.setenv("SHUTTERLINE_LISTINGS__WEIGHTS", str(tmp_path / "own.npz"))
    verdicts = lines(run("classify", "name\nHarbour Zorblat\nHarbour Quux\n", "--json"))
    assert [line["flagged"] for line in verdicts] == [True, False]
    assert "at least 50" in run("train", "name,label\nGala,event\n", "--out", tmp_path / "few.npz").stderr
