import json

import pygeohash
import pytest
from click.testing import CliRunner

from benchmarks.spots import synthetic_photos
from processors.spots.methods import METHODS
from shutterline.cli import main

TOWER = pygeohash.encode(43.723, 10.3966, 7)
CLEAN = "user,lat,lon\nann,43.723,10.3966\nbob,43.723,10.3966\nzoë,43.723,10.3966\n007,43.716,10.402\n"
EXPECTED = [{"user": user, "cells": []} for user in ("ann", "bob", "zoë")] + [{"user": "007", "cells": [TOWER]}]


@pytest.fixture
def spots(tmp_path):
    def run(command, text, *options):
        path = tmp_path / "photos.csv"
        path.write_text(text, encoding="utf-8")
        return CliRunner().invoke(main, ["spots", command, str(path), *map(str, options)], catch_exceptions=False)

    return run


def lines(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "Export\n\n" + CLEAN.replace("user,lat,lon", "User ID,Latitude,Longitude").replace(",", ";").replace(".", ","),
        CLEAN.replace("43.723,", "43.723° N,").replace("10.402", "10.402E"),
    ],
)
def test_every_user_gets_a_line(spots, text):
    assert lines(spots("recommend", text, "--json")) == EXPECTED


@pytest.mark.parametrize("method", ["POP_ALL", "pop-h", "5-VR"])
def test_methods_go_by_the_papers_names_too(spots, method):
    assert lines(spots("recommend", CLEAN, "--json", "--method", method)) == EXPECTED


def test_bad_rows_are_counted_and_named_by_line_and_their_users_get_popular_spots(spots):
    result = spots("recommend", CLEAN + "new,91,10\nnew,,10\nnew,0,0\nnew,nan,10\n,43.7,10.4\n", "--json")
    assert lines(result) == [*EXPECTED, {"user": "new", "cells": [TOWER]}]
    assert all(f"Skipped line {line}:" in result.stderr for line in range(6, 11))
    assert "skipped 5 rows" in result.stderr


@pytest.mark.parametrize(
    ("command", "text", "options", "message"),
    [
        ("recommend", "user,lat\nann,4\n", [], "no column named 'lon'"),
        ("recommend", "user,lat,lon\n", [], "no row has a user and a position"),
        ("recommend", CLEAN, ["--delta", 9000], "delta is at most"),
        ("evaluate", CLEAN, [], "nothing to hold out"),
        ("evaluate", CLEAN, ["--plot", "sweep.txt"], ".png"),
    ],
)
def test_mistakes_are_explained(spots, command, text, options, message):
    result = spots(command, text, *options)
    assert result.exit_code != 0
    assert message in result.stderr


def test_the_table_and_the_hint_when_no_cell_reaches_the_floor(spots):
    assert TOWER in spots("recommend", CLEAN).stdout
    assert "there are no spots" in spots("recommend", CLEAN, "--min-users", 4).stderr


def test_evaluate_measures_every_method_and_plots_the_sweep(spots, tmp_path):
    text = "user,lat,lon\n" + "".join(f"{u},{y},{x}\n" for u, y, x in synthetic_photos(photos=500, users=40, cities=1))
    results = lines(spots("evaluate", text, "--json", "--plot", tmp_path / "sweep.png"))
    assert [line["method"] for line in results if line["split"] == "test"] == list(METHODS)
    assert len({line["delta"] for line in results if line["split"] == "validation"}) == 7
    for line in results:
        assert line["hit_rate"]["low"] <= line["hit_rate"]["value"] <= line["hit_rate"]["high"]
        assert line["reciprocal_rank"]["value"] <= line["discounted_gain"]["value"] <= line["hit_rate"]["value"]
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")


def test_columns_may_have_any_names(spots):
    text = CLEAN.replace("user,lat,lon", "who,y,x")
    assert (
        lines(spots("recommend", text, "--json", "--column=user=who", "--column=lat=y", "--column=lon=x")) == EXPECTED
    )
    assert "OURS=THEIRS" in spots("recommend", text, "--column=user").stderr
