"""Who is blamed when a model, a decoder or a blob fails: the photo only if the service is shown to work."""

import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from PIL import Image

from models.bundle import MANIFEST, NETWORK, derive_bundle, load_bundle
from models.runtime import LocalRuntime
from processors.errors import InputError, Unavailable
from processors.images.decode import DEFAULT_LIMITS, Rejected
from streams.analyse import decoders
from streams.analyse.stage import ANALYSE, BACKFILL
from streams.events import PhotoUploaded
from streams.photos.jobs import delete_garbage
from streams.runtime.runner import Runner
from streams.services import Services
from streams.topics import DEAD_LETTERS, PHOTOS_ANALYSED, PHOTOS_UPLOADED, Message
from tests.pictures import saved
from tests.support import environment, events_on, eventually, real_photo, shutterline


@pytest.fixture
def services(services):
    services.admin.ensure_topics([PHOTOS_UPLOADED, PHOTOS_ANALYSED, DEAD_LETTERS])
    return services


def upload(services, photo, topic=PHOTOS_UPLOADED.name):
    services.blobs.put(f"originals/{photo}", real_photo())
    event = PhotoUploaded(id=photo, listing="cafe", blob=f"originals/{photo}", revision=services.revision())
    return Message(topic, None, event.model_dump_json().encode(), 1)


def statuses(services):
    return {event.upload.id: event.status for event in events_on(services, PHOTOS_ANALYSED)}


def test_a_worker_refuses_to_start_on_a_triton_address_that_can_never_work(services):
    done = shutterline("worker", "--triton", "http://127.0.0.1:1", env=environment(services.config), check=False)
    assert (done.returncode != 0, "gRPC address as host:port" in done.stderr) == (True, True)
    assert "Traceback" not in done.stderr


@pytest.fixture
def custom(make_settings, tmp_path, monkeypatch):
    """A service on a model that is not in the package. Gives its folder, and its cached and stored copies'."""
    monkeypatch.setenv("SHUTTERLINE_CACHE", str(tmp_path / "cache"))
    fast = load_bundle("fast")
    own = derive_bundle(fast, tmp_path / "own", fast.onnx_path.read_bytes())
    with closing(Services(make_settings(model=str(own.folder)))) as services:
        services.prepare([])
        cached = services.models.bundle(services.models.ranking().active).folder
        yield services, own.folder, cached, Path(services.config.blobs, "bundles", own.version)


@pytest.mark.parametrize("file", [NETWORK, MANIFEST])
def test_a_damaged_copy_of_the_model_is_replaced_from_a_whole_one_or_else_stops_the_worker(custom, file):
    services, own, cached, stored = custom
    whole = (own / file).read_bytes()
    for copy in cached, stored:
        (copy / file).write_bytes(whole[:100])
        services.models.bundle(services.models.ranking().active)
        assert (copy / file).read_bytes() == whole
        shutil.rmtree(cached, ignore_errors=True)
    for copy in own, stored:
        (copy / file).write_bytes(whole[:100])
    with pytest.raises(InputError, match="Set SHUTTERLINE_MODEL to a whole copy"):
        ANALYSE.start(services)


def break_the_model(monkeypatch, _):
    monkeypatch.setattr(LocalRuntime, "run", lambda *_: 1 / 0)


def break_the_decoders(monkeypatch, _):
    monkeypatch.setattr(decoders._Decoder, "ask", lambda *_: _raise(EOFError()))


def _raise(error):
    raise error


def deny(monkeypatch, services, prefix="originals/"):
    """As a store that answers 403. The decoder cannot be made to see it, so the worker reads the blob, as from S3."""
    get = services.blobs.get
    monkeypatch.setattr("streams.analyse.stage.FolderBlobs", type(None))
    refuse = Unavailable("The blob store is unavailable: 403 Forbidden")
    monkeypatch.setattr(
        services.blobs, "get", lambda key, *a: _raise(refuse) if key.startswith(prefix) else get(key, *a)
    )


@pytest.mark.parametrize("harm", [break_the_model, break_the_decoders, deny])
def test_a_fault_that_a_good_picture_meets_too_is_an_outage(services, monkeypatch, harm):
    once = threading.Event()
    runner, batch = Runner(services, ANALYSE, once), [upload(services, "good")]
    once.set()
    harm(monkeypatch, services)
    assert not runner.process(batch)
    assert (statuses(services), services.dead_letters.count()) == ({}, 0)
    monkeypatch.undo()
    assert runner.process(batch)
    assert statuses(services) == {"good": "ready"}


def test_an_outage_that_ends_just_before_the_check_fails_no_photo(services, monkeypatch):
    runner, batch = Runner(services, ANALYSE, threading.Event()), [upload(services, "good")]
    deny(monkeypatch, services)
    monkeypatch.setattr(services.models, "check", monkeypatch.undo)
    assert runner.process(batch)
    assert statuses(services) == {"good": "ready"}


def test_a_blob_that_a_healthy_store_will_not_give_fails_only_its_photo_and_can_be_replayed(services):
    runner = Runner(services, ANALYSE, threading.Event())
    batch = [upload(services, photo) for photo in ("archived", "good")]
    blob = Path(services.config.blobs, "originals/archived")
    blob.unlink()
    blob.symlink_to(blob)  # unreadable even by root
    assert runner.process(batch)
    assert statuses(services) == {"archived": "failed", "good": "ready"}
    upload(services, "archived")
    (letter,) = services.dead_letters.page()[0]
    services.dead_letters.replay(letter)
    assert runner.process(list(services.admin.read(PHOTOS_UPLOADED)))
    assert statuses(services) == {"archived": "ready", "good": "ready"}


@pytest.mark.skipif(sys.platform != "linux", reason="Capping another process's memory needs Linux.")
@pytest.mark.parametrize(("kind", "options"), [("JPEG", {"progressive": True}), ("WEBP", {"method": 0})])
def test_a_decoder_that_is_short_of_memory_does_not_call_a_good_photo_damaged(monkeypatch, kind, options):
    photo, ask = saved(Image.new("RGB", (4000, 3000), "teal"), kind, **options), decoders._Decoder.ask

    def ask_under_a_cap(decoder, *question):
        ask(decoder, saved(Image.new("RGB", (8, 8)), kind), *question[1:])
        child = psutil.Process(decoder._process.pid)
        child.rlimit(psutil.RLIMIT_DATA, (child.memory_info().data + 8 * 2**20, psutil.RLIM_INFINITY))
        return ask(decoder, *question)

    monkeypatch.setattr(decoders, "_TRIES", 1)
    with closing(decoders.Decoders(1, DEFAULT_LIMITS, 60, ready=True)) as pool:
        with monkeypatch.context() as capped, pytest.raises(decoders.DecoderFailed, match="ran out of memory"):
            capped.setattr(decoders._Decoder, "ask", ask_under_a_cap)
            pool.decode(photo, [])
        with pytest.raises(Rejected, match="damaged"):
            pool.decode(photo[: len(photo) // 2], [])


def test_a_blob_that_cannot_be_deleted_does_not_keep_other_deleted_photos_files(services):
    keys = [f"originals/{n}" for n in range(20)]
    for key in keys:
        services.blobs.put(key, b"pixels")
    Path(services.config.blobs, "loop").symlink_to("loop")
    services.redis.sadd(services.keys.garbage(), "loop/locked", *keys)
    with pytest.raises(Unavailable):
        delete_garbage(services)
    assert list(services.blobs.list("originals")) == []
    assert services.redis.smembers(services.keys.garbage()) == {b"loop/locked"}


def test_a_live_upload_does_not_wait_for_a_backfill_file_that_is_being_decoded(services):
    live, backfill = (Runner(services, stage, threading.Event()) for stage in (ANALYSE, BACKFILL))
    large = upload(services, "large", "photos.backfill")
    pipe = Path(services.config.blobs, "originals/large")
    pipe.unlink()
    os.mkfifo(pipe)  # its decoder waits until the pipe is opened
    with ThreadPoolExecutor(1) as background:
        stuck = background.submit(backfill.process, [large])
        try:
            eventually(lambda: backfill._handler._decoders._idle.empty())
            assert live.process([upload(services, "live")])
            assert (statuses(services), stuck.done()) == ({"live": "ready"}, False)
        finally:
            pipe.open("wb").close()
