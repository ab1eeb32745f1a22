import json
import os

import pytest
from click.testing import CliRunner

from processors.errors import InputError
from shutterline.cli import main
from shutterline.offline.files import find_photos, in_parallel
from tests.pictures import camera_exif, photo, saved
from tests.support import ANY_SUBJECT


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "coffee.jpg": saved(photo(), exif=camera_exif()),
        "coffee copy.png": saved(photo(size=(570, 380)), "JPEG"),
        "более/写真": saved(photo("astronaut"), "WEBP"),
        "<b>rocket.txt": saved(photo("rocket")),
        "tiny.JPG": saved(photo("chelsea", (90, 60))),
        "cut.jpg": saved(photo())[:9000],
        "empty.jpg": b"",
        "menu.pdf": b"%PDF-1.4",
        "notes.txt": b"not a photo",
        ".DS_Store": b"\0\0\0\1Bud1",
        "._coffee.jpg": b"\0\5\26\7",
        "Thumbs.db": saved(photo()),
        "@eaDir/SYNOPHOTO_THUMB_M.jpg": saved(photo()),
    }
    for name, data in files.items():
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return "in"


def rank(*arguments):
    return CliRunner().invoke(main, ["rank", *arguments], catch_exceptions=False)


def lines(*arguments):
    result = rank(*arguments, "--json")
    assert result.exit_code == 0
    return {line["file"].removeprefix("in/"): line for line in map(json.loads, result.stdout.splitlines())}


def test_a_folder_is_judged_by_content_and_litter_is_skipped(folder):
    found = lines(folder)
    ready = {name for name, line in found.items() if line["status"] == "ready"}
    assert ready == {"coffee.jpg", "coffee copy.png", "более/写真", "<b>rocket.txt", "tiny.JPG"}
    assert found.keys() - ready == {"cut.jpg", "empty.jpg", "menu.pdf"}
    assert "PDF" in found["menu.pdf"]["reason"] and found["menu.pdf"]["score"] is None
    assert found["menu.pdf"].keys() == found["coffee.jpg"].keys()
    assert (found["coffee.jpg"]["camera_class"], found["coffee.jpg"]["longitude"]) == ("dslr", -70.5)


def test_only_what_belongs_is_a_cover_and_every_other_file_says_why(folder):
    found = lines(folder, "--business-type", "Coffee Shop")
    assert all(bool(line["no_cover_reason"]) != bool(line["cover_rank"]) for line in found.values())
    lead, copy = sorted((found["coffee.jpg"], found["coffee copy.png"]), key=lambda line: not line["cover_rank"])
    assert (lead["cover_rank"], copy["no_cover_reason"]) == (1, "It is a near-duplicate of cover 1")
    assert (found["более/写真"]["cover_rank"], found["tiny.JPG"]["cover_rank"]) == (None, None)
    assert "No mix is known for 'dentist'" in rank(folder, "--business-type", "dentist").stderr


def test_a_sites_own_mix_and_count_are_used_and_a_tiny_photo_comes_last(folder, monkeypatch):
    monkeypatch.setenv("SHUTTERLINE_COVERS", json.dumps(ANY_SUBJECT))
    ranks = {name: line["cover_rank"] for name, line in lines(folder).items() if line["cover_rank"]}
    assert sorted(ranks.values()) == [1, 2, 3, 4] and ranks["tiny.JPG"] == 4
    assert sum(bool(line["cover_rank"]) for line in lines(folder, "--covers", "2").values()) == 2


def test_an_aspect_adds_each_photos_crop(folder):
    found = lines(folder, "--aspect", "3:1")
    x, y, width, height = found["coffee.jpg"]["crop"]
    assert (x, width, height, found["cut.jpg"]["crop"]) == (0, 600, 200, None) and 0 <= y <= 200
    assert "Crop" in rank(folder, "--aspect", "9x16", "--html", "sheet.html").stdout
    assert all("such as 16:9" in rank(folder, "--aspect", wrong).stderr for wrong in ("wide", "3:0", "0:1"))


def test_a_named_file_always_gets_an_answer(folder):
    assert lines("in/notes.txt")["notes.txt"]["status"] == "rejected"
    result = rank("in/notes.txt")
    assert result.exit_code == 1 and "not a JPEG" in result.stdout


def test_the_table_and_the_sheet_keep_names_as_text(folder, tmp_path):
    result = rank(folder, "--covers", "1", "--html", "sheet.html")
    assert "<b>rocket.txt" in result.stdout and "5 photos scored, 3 rejected" in result.stderr
    sheet = (tmp_path / "sheet.html").read_text()
    assert "&lt;b&gt;rocket" in sheet and sheet.count("data:image/jpeg") == 1 + 5


def test_a_wrong_path_is_named_before_any_work(folder):
    assert "nowhere: no such" in rank(folder, "nowhere").stderr
    assert "nowhere: no such" in rank(folder, "--html", "nowhere/sheet.html").stderr


def test_loops_pipes_and_repeats_are_passed_over(folder, tmp_path):
    before = find_photos([folder])
    os.symlink(tmp_path / "in", "in/более/loop")
    os.mkfifo("in/pipe.jpg")
    assert find_photos([folder, "./in/coffee.jpg"]) == before
    os.mkdir("bare")
    with pytest.raises(InputError, match="no photos in bare"):
        find_photos(["bare"])


def test_parallel_work_keeps_its_order_and_stays_near_the_reader():
    items = iter(range(1000))
    results = in_parallel(lambda item: item * 2, items, threads=2)
    assert [next(results) for _ in range(3)] == [0, 2, 4]
    assert next(items) < 30
