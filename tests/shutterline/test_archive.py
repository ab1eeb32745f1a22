"""`upload MANIFEST`, against an API on real servers. Analysis runs in this process, when a test asks for it."""

import json
import re
import threading

import pytest
from click.testing import CliRunner

from processors.errors import Unavailable
from shutterline.cli import main
from shutterline.client import Client
from shutterline.doctor import findings
from shutterline.offline.archive import send
from streams.analyse.stage import ANALYSE, BACKFILL
from streams.covers.stage import STAGE as COVERS
from streams.events import PhotoUploaded
from streams.photos.jobs import delete_garbage
from streams.topics import PHOTOS_ANALYSED, PHOTOS_BACKFILL, PHOTOS_EDITED
from tests.support import ADMIN_KEY, api_client, real_photo

COFFEE, CAT = real_photo("coffee", (300, 200)), real_photo("chelsea", (300, 200))
HEADER = "file,listing,id,user,caption,tags,lat,lon,votes,pinned,hidden,uploaded_at,taken_at\n"


class Site:
    """A service whose source is `archive`, beside a folder that is none. Each test has IDs of its own."""

    def __init__(self, api, folder):
        self.api, self.services, self.folder = api, api.services, folder
        self.backfill, self.covers = BACKFILL.start(api.services), COVERS.start(api.services)
        self.sent, self.handled, self._turn = [], 0, threading.Lock()
        publish = self.services.publisher.send

        def noting(topic, events):
            publish(topic, events := list(events))
            self.sent += [(topic, e) for e in events if topic in (PHOTOS_BACKFILL, PHOTOS_ANALYSED, PHOTOS_EDITED)]

        self.services.publisher.send = noting

    def work(self):
        with self._turn:
            while self.handled < len(self.sent):
                topic, event = self.sent[self.handled]
                (self.backfill if topic is PHOTOS_BACKFILL else self.covers).handle([event])
                self.handled += 1

    def upload(self, text, *options, name="manifest.csv"):
        path = self.folder / name
        if text is not None:
            path.write_text(text)
        done = CliRunner().invoke(main, ["upload", str(path), "--json", *options], catch_exceptions=False)
        done.lines = [json.loads(line) for line in done.stdout.splitlines()]
        done.outcomes = [line["outcome"] for line in done.lines]
        return done

    def photo(self, photo, *fields):
        view = self.api.get(f"/v1/photos/{photo}").json()
        return tuple(view[field] for field in fields)

    def files(self):
        return {path: path.read_bytes() for path in (self.folder / "archive").rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def running(make_settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for name in "archive", "archive-2":
        (folder / name).mkdir()
        for file, data in ("coffee", COFFEE), ("cat", CAT), ("notes", b"no picture"), ("cut", CAT[: len(CAT) // 3]):
            (folder / name / f"{file}.jpg").write_bytes(data)
    with api_client(make_settings(sources={"old": str(folder / "archive")})) as api:
        yield Site(api, folder)


@pytest.fixture
def site(running, monkeypatch, tmp_path):
    """The command has none of the service's settings."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("SHUTTERLINE_API_KEY", ADMIN_KEY)
    monkeypatch.setenv("SHUTTERLINE_URL", "http://testserver")
    monkeypatch.setattr("shutterline.client.httpx.Client", lambda **_: running.api)
    monkeypatch.setattr(Client, "close", lambda self: None)
    wait = Client.wait
    monkeypatch.setattr(Client, "wait", lambda self, ids: (running.work(), wait(self, ids))[1])
    yield running
    running.work()


@pytest.mark.parametrize("folder", ["archive", "archive-2"])
def test_a_row_brings_all_its_cells_and_only_a_file_outside_the_sources_is_copied(site, folder):
    row = f'{folder}/coffee.jpg,cafe,{folder},ann,Flat white,"cup, milk",43.7,10.4,12,yes,TRUE,'
    row += "2019-05-01,2018-04-03 10:30"
    before = set(site.services.blobs.list("originals"))
    done = site.upload(HEADER + row, "--wait")
    assert done.exit_code == 0, done.stderr
    expected = {"line": 2, "id": folder, "listing": "cafe", "user": "ann", "caption": "Flat white", "status": "ready"}
    expected |= {"tags": ["cup", "milk"], "latitude": 43.7, "longitude": 10.4, "votes": 12, "pinned": True}
    expected |= {"hidden": True, "uploaded_at": "2019-05-01T00:00:00.000+00:00", "taken_at": "2018-04-03T10:30:00"}
    assert {name: done.lines[0][name] for name in expected} == expected
    assert len(set(site.services.blobs.list("originals")) - before) == (folder != "archive")
    upload = site.services.photos.get(folder).upload
    assert upload.hidden, "it is hidden by its first event, and not by a later one"
    assert site.services.photos.read_original(upload) == COFFEE


@pytest.mark.parametrize("folder", ["archive", "archive-2"])
def test_a_second_run_adds_nothing_and_undoes_nothing(site, folder):
    voted, moved, deleted, replaced, reused = names = [f"{folder}-again-{n}" for n in range(5)]
    text = "file,listing,id,user,caption,votes,hidden\n" + "".join(
        f"{folder}/cat.jpg,again,{n},,Old,1,no\n" for n in names
    )
    text += f"{folder}/cat.jpg,again,,{folder}-erased,,,\n{folder}/coffee.jpg,again,,,,,\n"
    assert site.upload(text, "--wait").outcomes == ["added"] * 7
    site.api.patch(f"/v1/photos/{voted}", json={"votes": 9, "hidden": True, "pinned": True, "caption": "New"})
    site.api.patch(f"/v1/photos/{moved}", json={"listing": "elsewhere"})
    for name in deleted, reused:
        site.api.delete(f"/v1/photos/{name}")
    for name in replaced, reused:
        site.api.post("/v1/listings/again/photos", params={"id": name, "backfill": True}, content=COFFEE)
    site.api.delete(f"/v1/users/{folder}-erased")
    for _ in "before the stages have caught up", "after":
        sent, done = len(site.sent), site.upload(None)
        assert done.outcomes == ["unchanged", "unchanged", "deleted", "unchanged", "deleted", "deleted", "unchanged"]
        assert (done.exit_code, len(site.sent)) == (0, sent)
        site.work()
    assert site.upload(None, "--revive").outcomes[2:6] == ["added", "unchanged", "updated", "added"]


def test_an_edited_cell_is_applied_alone_and_only_another_file_is_analysed(site):
    def edit(cells):
        sent = len(site.sent)
        assert site.upload(f"file,listing,id,votes,caption,user,taken_at,hidden\n{cells}", "--wait").exit_code == 0
        assert site.upload(None).outcomes == ["unchanged"]
        analyses = sum(topic is PHOTOS_BACKFILL for topic, _ in site.sent[sent:])
        return analyses, *site.photo("edited", "listing", "votes", "caption", "user", "taken_at", "hidden")

    assert edit("archive/cat.jpg,a,edited,1,Cat,ann,,yes") == (1, "a", 1, "Cat", "ann", None, True)
    site.api.patch("/v1/photos/edited", json={"votes": 5})
    assert edit("archive/cat.jpg,a,edited,1,Tabby,ann,,no") == (0, "a", 5, "Tabby", "ann", None, False)
    site.api.patch("/v1/photos/edited", json={"listing": "b", "caption": "Tom"})
    site.api.delete("/v1/listings/a")
    later = "bob", "2020-02-03T00:00:00", False
    assert edit("archive/cat.jpg,a,edited,,Tabby,bob,2020-02-03,no") == (0, "b", 5, "Tom", *later)
    assert edit("archive/coffee.jpg,a,edited,1,Tabby,bob,2020-02-03,no") == (1, "b", 5, "Tom", *later)
    assert edit("archive/coffee.jpg,a,edited,2,Cup,bob,2020-02-03,no") == (0, "b", 2, "Cup", *later)


def test_each_bad_row_is_named_by_its_line_and_the_rest_go_on(site):
    site.api.post("/v1/listings/theirs/photos", params={"id": "taken"}, content=CAT)
    rows = {
        "archive/cat.jpg,bad,first,,": None,
        "archive/none.jpg,bad,,,": "No such file",
        "archive-2/none.jpg,bad,,,": "No such file",
        "archive/notes.jpg,bad,,,": "not a JPEG",
        "archive-2/notes.jpg,bad,,,": "not a JPEG",
        "archive/cut.jpg,bad,,,": "cut off",
        "archive/cat.jpg,bad,,many,": "votes: not a number",
        "archive/cat.jpg,bad,,,01/02/2020": "--day-first",
        "archive/cat.jpg,bad,,,2999-01-01": "uploaded_at: .*between 1800 and now",
        "archive/cat.jpg,bad,taken,,": "another listing",
        "archive/coffee.jpg,bad,first,,": "line 2 has the same ID",
        "archive/cat.jpg,bad,first,3,": "line 2 has the same ID",
        "archive/cat.jpg,bad,a/b,,": "id: ",
        "archive/cat.jpg,bad,1.23E+17,,": "lost digits",
        "archive/cat.jpg,,,,": "names none",
        ",bad,,,": "names none",
        "http://testserver/cat.jpg,bad,,,": "nothing else is fetched",
        "archive/cat.jpg,bad,first,,,": None,
        "./archive/none.jpg,bad,,,": "No such file",
        "archive-2/coffee.jpg,bad,last,,": None,
    }
    text = "file,listing,id,votes,uploaded_at\n" + "\n".join(rows)
    for summary in "17 refused, 2 added (1 read in place), 1 repeated", "17 refused, 2 unchanged, 1 repeated":
        sent, done = len(site.sent), site.upload(text, "--wait")
        assert (done.exit_code, done.stderr.splitlines()[-1]) == (1, f"20 rows: {summary}.")
        for line, (fault, result) in enumerate(zip(rows.values(), done.lines, strict=True), 2):
            assert result["status"] == ("rejected" if fault else "ready")
            assert not fault or re.search(f"^Skipped line {line}: .*{fault}", done.stderr, re.MULTILINE)
    assert len(site.sent) == sent


def test_an_interrupted_import_goes_on_and_still_knows_its_earlier_rows(site, monkeypatch):
    monkeypatch.setattr(send, "MAX_ROWS", 3)
    call, batches = Client.call, []

    def cut(self, method, path, **request):
        if path.endswith("/rows"):
            batches.append([row["id"] for row in json.loads(request["content"])["rows"]])
            if len(batches) == 2:
                raise Unavailable("The service went away.")
        return call(self, method, path, **request)

    monkeypatch.setattr(Client, "call", cut)
    text = "file,id\narchive/cat.jpg,r1\narchive/late.jpg,r2\narchive/none.jpg,r3\n"
    text += "archive/cat.jpg,r4\narchive/coffee.jpg,r1"
    assert "went away" in site.upload(text, "--listing=resumed").stderr
    (site.folder / "archive/late.jpg").write_bytes(CAT)
    done = site.upload(None, "--listing=resumed")
    assert "Going on after line 4" in done.stderr
    assert batches[2:] == [["r2", "r3"], ["r4"]]
    assert (done.exit_code, done.outcomes) == (1, ["added", "added", "refused", "added", "refused"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.CSV", "\ufeffExport\n\nFile Name;Foto;Tags;Lat;Lon;Votes;Hidden;Date Taken;User;Note\n\n"
         "archive\\cat.jpg;7;a|b c;43,5 N;10,25;1.234;Y;03/02/2020;NULL;x\n"),
        ("a.txt", 'file\tfoto\ttags\tlat\tlon\tvotes\thidden\ttaken_at\tNote\n'
         './archive-2/../archive/cat.jpg\t7.0\t{a,"b c"}\t43.5\t10.25\t1234.0\tt\t43864\t\\N\n'),
        ("a.jsonl", '{"file": "archive/cat.jpg", "foto": 7, "tags": ["a", "b c"], "lat": 43.5, "lon": 10.25, '
         '"votes": 1234, "hidden": true, "taken_at": "2020-02-03", "user": null, "Note": 1}\n'),
    ],
)  # fmt: skip
def test_a_manifest_is_read_as_other_programs_write_it(site, name, text):
    done = site.upload(text, "--listing=read", "--user=ann", "--column=id=foto", "--day-first", "--wait", name=name)
    assert (done.exit_code, done.lines[0]["in_place"]) == (0, True), done.stderr
    assert "The column 'Note' is not used" in done.stderr
    fields = site.photo("7", "listing", "user", "tags", "latitude", "longitude", "votes", "hidden", "taken_at")
    assert fields == ("read", "ann", ["a", "b c"], 43.5, 10.25, 1234, True, "2020-02-03T00:00:00")


def test_nothing_is_sent_when_a_named_column_is_in_no_row(site):
    sent = len(site.sent)
    done = site.upload('{"file": "archive/cat.jpg", "listing": "x", "private": 1}', "--column=hidden=privat")
    assert (done.exit_code, len(site.sent)) == (1, sent)
    assert "no row has a field named 'privat'" in done.stderr


def test_a_reference_outside_the_sources_is_refused_over_http_and_kafka(site):
    root = site.folder / "archive"
    (root / "out.jpg").symlink_to(site.folder / "archive-2/cat.jpg")
    files = [
        f"{root}/../archive-2/cat.jpg",
        f"{root}-2/cat.jpg",
        f"{root}/out.jpg",
        "archive/cat.jpg",
        f"{root}//cat.jpg",
    ]
    rows = [{"id": f"out-{n}", "listing": "out", "file": file} for n, file in enumerate(files)]
    results = site.api.post("/v1/archive/rows", json={"rows": rows}).json()["results"]
    assert [result["outcome"] for result in results] == ["refused"] * 5

    events = [("link", "old", "out.jpg"), ("unknown", "other", "cat.jpg"), ("gone", "old", "gone.jpg")]
    for photo, source, blob in [*events, ("inside", "old", "cat.jpg")]:
        event = PhotoUploaded(id=photo, listing="out", source=source, blob=blob, revision=site.services.revision())
        site.services.publisher.send(PHOTOS_BACKFILL, [event])
    site.work()
    (root / "out.jpg").unlink()
    statuses = [site.photo(photo, "status")[0] for photo in ("link", "unknown", "gone", "inside")]
    assert statuses == ["failed", "failed", "failed", "ready"]


def test_an_unmounted_source_blames_no_photo_and_holds_up_no_live_upload(site):
    root, away = site.folder / "archive", site.folder / "away"
    site.upload("file,listing,id\narchive/cat.jpg,down,waits")
    live = ANALYSE.start(site.services)
    root.rename(away)
    root.mkdir()
    try:
        row = {"id": "down", "listing": "down", "file": f"{root}/cat.jpg"}
        assert site.api.post("/v1/archive/rows", json={"rows": [row]}).status_code == 503
        with pytest.raises(Unavailable, match="source old is unavailable"):
            site.work()
        live.handle([PhotoUploaded(id="live", listing="down", source="old", blob="cat.jpg", revision=1)])
        checks = findings(site.services.config, site.services)
        assert next(found for found in checks if found["check"] == "source old")["result"] == "failed"
    finally:
        root.rmdir()
        away.rename(root)
    site.work()
    assert site.photo("waits", "status") == site.photo("live", "status") == ("ready",)


def test_a_file_that_was_lost_before_its_analysis_or_has_changed_is_taken_by_the_next_run(site):
    file = site.folder / "archive/flaky.jpg"
    file.write_bytes(CAT)
    site.upload("file,listing,id\narchive/flaky.jpg,flaky,flaky")
    file.unlink()
    site.work()
    assert site.photo("flaky", "status") == ("failed",)
    for data in CAT, real_photo("coffee", (320, 200)):
        file.write_bytes(data)
        (line,) = site.upload(None, "--wait").lines
        assert (line["outcome"], line["status"]) == ("updated", "ready")
    assert line["width"] == 320


def test_deleting_and_erasing_leave_the_source_as_it_was(site):
    before = site.files()
    site.upload("file,listing,id,user\narchive/cat.jpg,kept,k1,\narchive/coffee.jpg,kept,k2,leaves", "--wait")
    site.api.delete("/v1/photos/k1")
    site.api.delete("/v1/users/leaves")
    site.work()
    delete_garbage(site.services)
    assert site.api.get("/v1/listings/kept/photos").json()["total"] == 0
    assert site.files() == before


def test_a_site_that_moderates_first_shows_only_rows_that_say_so(make_settings, running):
    root = running.folder / "archive"
    with api_client(make_settings(sources={"old": str(root)}, start_hidden=True)) as api:
        site = Site(api, running.folder)
        rows = [{"id": str(flag), "listing": "a", "file": f"{root}/cat.jpg", "hidden": flag} for flag in (None, False)]
        api.post("/v1/archive/rows", json={"rows": rows})
        site.work()
        assert site.photo("None", "hidden") + site.photo("False", "hidden") == (True, False)
