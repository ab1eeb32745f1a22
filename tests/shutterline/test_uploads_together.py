"""Uploads that arrive together share their writes, and each keeps its own promise."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from processors.errors import Unavailable
from shutterline.service.group_commit import GroupCommit
from streams.topics import PHOTOS_BACKFILL, PHOTOS_UPLOADED
from tests.support import events_on, eventually, real_photo


def test_callers_that_come_during_a_write_share_the_next_and_its_failure():
    groups, release = [], threading.Event()

    def divide(numbers):
        groups.append(sorted(numbers))
        release.wait()
        return [12 // number for number in numbers]

    # So patient that a caller which waited for nobody would time the test out.
    commit = GroupCommit(divide, patience=3600)
    with ThreadPoolExecutor(4) as callers:
        first = callers.submit(commit, 1)
        eventually(lambda: groups)
        others = [callers.submit(commit, number) for number in (2, 3, 4)]
        release.set()
        assert first.result() == 12
        others.append(callers.submit(commit, 6))
        eventually(lambda: len(groups) > 1)
        assert ([one.result() for one in others], groups) == ([6, 4, 3, 2], [[1], [2, 3, 4, 6]])

        for one in [callers.submit(commit, number) for number in (1, 0, 2, 3)]:
            assert isinstance(one.exception(), ZeroDivisionError)
        assert list(callers.map(commit, [1, 2, 3, 4])) == [12, 6, 4, 3]


def test_a_write_that_hangs_holds_up_no_later_caller():
    stuck, release = threading.Event(), threading.Event()

    def echo(words):
        if "stuck" in words:
            stuck.set()
            release.wait()
        return words

    commit = GroupCommit(echo)
    with ThreadPoolExecutor(1) as background:
        late = background.submit(commit, "stuck")
        stuck.wait()
        assert (commit("next"), late.done()) == ("next", False)
        release.set()


def upload(api, number, listing="cafe", **fields):
    return api.post(f"/v1/listings/{listing}/photos", params=fields, content=real_photo(salt=b"%d" % number))


def test_each_of_many_uploads_gets_its_own_answer_record_and_event(api):
    upload(api, 0, "bar", id="taken").raise_for_status()
    fields = [{"id": f"p{n}", "caption": f"Dish {n}", "backfill": n % 3 == 0} for n in range(24)]
    with ThreadPoolExecutor(12) as callers:
        conflicts = [callers.submit(upload, api, 0, id="taken") for _ in range(3)]
        repeats = [callers.submit(upload, api, 99) for _ in range(3)]
        answers = list(callers.map(lambda n: upload(api, n, **fields[n]).json(), range(24)))
    assert answers == [{"id": one["id"], "status": "pending"} for one in fields]
    assert {one.result().status_code for one in conflicts} == {409}
    (repeated,) = {one.result().json()["id"] for one in repeats}

    photos = api.services.photos.load([one["id"] for one in fields])
    assert [photo.upload.caption for photo in photos] == [one["caption"] for one in fields]
    assert [api.services.blobs.get(p.upload.blob) for p in photos] == [real_photo(salt=b"%d" % n) for n in range(24)]
    live, backfill = ({e.id for e in events_on(api.services, topic)} for topic in (PHOTOS_UPLOADED, PHOTOS_BACKFILL))
    assert backfill == {one["id"] for one in fields if one["backfill"]}
    assert live == {one["id"] for one in fields if not one["backfill"]} | {"taken", repeated}
    assert api.get("/v1/listings/cafe/photos?order=newest").json()["total"] == 25


@pytest.mark.parametrize("step", ["publisher.send_raw", "photos.apply"])
def test_no_upload_of_a_group_is_accepted_if_its_write_fails(api, monkeypatch, step):
    def down(_):
        raise Unavailable("It is down.")

    owner, method = step.split(".")
    with monkeypatch.context() as outage, ThreadPoolExecutor(6) as callers:
        outage.setattr(getattr(api.services, owner), method, down)
        assert {answer.status_code for answer in callers.map(lambda n: upload(api, n), range(6))} == {503}
    assert upload(api, 0).status_code == 202
