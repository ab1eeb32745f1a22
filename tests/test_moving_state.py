"""Rescoring, backup and restore, from the command line against real processes."""

import sqlite3
import threading
from contextlib import closing

import pytest

from models.bundle import derive_bundle, load_bundle
from processors.errors import InputError
from streams.storage import backup
from tests.support import analysed, eventually, real_photo, running_service, shutterline

NAMES = ("coffee", "astronaut", "rocket", "chelsea")


@pytest.fixture(scope="module")
def service(make_settings):
    with running_service(make_settings()) as running:
        yield running


def covers(service, listing):
    return service.http.get(f"/v1/listings/{listing}/covers").json()["covers"]


def test_rescore_moves_every_photo_to_a_new_model_and_back_without_mixing_them(service, tmp_path):
    fast = load_bundle("fast")
    calibration = fast.manifest.calibration.model_dump()
    calibration["quality"] = {name: -weight for name, weight in calibration["quality"].items()}
    contrary = derive_bundle(fast, tmp_path / "contrary", fast.onnx_path.read_bytes(), calibration=calibration)
    photos = [service.upload("cafe", real_photo(name, (900, 600))) for name in NAMES[:3]]
    eventually(lambda: len(service.covers("cafe")) == 3)
    before, seen, moving = service.covers("cafe"), set(), threading.Event()

    def watch():
        while not moving.wait(0.05):
            seen.add(frozenset(cover["model_version"] for cover in covers(service, "cafe")))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        shutterline("rescore", "--model", contrary.folder, env=service.env)
        assert service.covers("cafe") == before[::-1]
        assert {cover["model_version"] for cover in covers(service, "cafe")} == {contrary.version}
        photos.append(service.upload("cafe", real_photo(NAMES[3], (900, 600))))
        service.finished(photos[-1])
        shutterline("rescore", "--back", env=service.env)
    finally:
        moving.set()
        watcher.join()
    assert seen <= {frozenset([fast.version]), frozenset([contrary.version])}
    assert [photo for photo in service.covers("cafe") if photo in before] == before
    assert {service.finished(photo)["model_version"] for photo in photos} == {fast.version}


def test_a_restore_catches_up_with_all_that_happened_after_the_backup(service, tmp_path):
    kept, deleted = (service.upload("bar", real_photo(name)) for name in NAMES[:2])
    key, _ = service.services.api_keys.create("revoked later", ("read",))
    service.drain()
    shutterline("backup", file := tmp_path / "state.backup", env=service.env)
    assert file.stat().st_mode & 0o077 == 0
    later = service.upload("bar", real_photo(NAMES[2]))
    service.http.delete(f"/v1/photos/{deleted}")
    service.http.patch(f"/v1/photos/{kept}", json={"pinned": True})
    service.services.api_keys.revoke(key.id)
    service.drain()
    expected = covers(service, "bar")
    assert [cover["id"] for cover in expected] == [kept, later]
    assert "Stop the API and the workers" in shutterline("restore", file, env=service.env, check=False).stderr

    with service.stack.unwatched("worker") as worker:
        worker.stop()
        shutterline("restore", file, env=service.env)
        assert service.services.api_keys.all() == []
        service.services.redis.delete(*service.services.redis.scan_iter(service.services.keys("*"), 5000))
        shutterline("restore", file, env=service.env)
        assert set(service.covers("bar")) == {kept, deleted}
    eventually(lambda: covers(service, "bar") == expected)
    assert service.http.get(f"/v1/photos/{deleted}").status_code == 404


def test_a_backup_taken_under_writes_is_of_one_moment(api, tmp_path):
    services, stop = api.services, threading.Event()
    model = services.models.ranking().active.version
    services.photos.apply([analysed(f"old{n}", f"listing{n % 50}", model=model) for n in range(1000)])

    def write():
        n = 0
        while not stop.is_set():
            services.photos.apply([analysed(f"new{(n := n + 1)}", f"listing{n % 50}", model=model)])

    writer = threading.Thread(target=write)
    writer.start()
    try:
        backup.back_up(services, tmp_path / "busy")
    finally:
        stop.set()
        writer.join()
    backup.restore(services, tmp_path / "busy")
    records = len({photo.id for page in services.photos.scan() for photo in page})
    ranked = sum(services.redis.zcard(services.keys.ranked(model, "score", f"listing{n}")) for n in range(50))
    assert records == ranked == int(services.redis.hget(services.keys.totals(), "ready")) > 1000


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("UPDATE header SET json = json_set(json, '$.format', 2)", "format 2"),
        ("UPDATE header SET json = json_set(json, '$.offsets.covers[0][2]', 99)", "no longer has"),
        ("DROP TABLE header", "cannot be read"),
    ],
)
def test_a_backup_that_cannot_be_honoured_is_refused_before_anything_is_deleted(api, tmp_path, change, reason):
    backup.back_up(api.services, file := tmp_path / "backup")
    photo = api.post("/v1/listings/cafe/photos", content=real_photo()).json()["id"]
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(change)
    with pytest.raises(InputError, match=reason):
        backup.restore(api.services, file)
    assert api.get(f"/v1/photos/{photo}").status_code == 200
