"""Servers that are not one service's: a shared blob store, a lost Redis, another Kafka."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from fastapi.testclient import TestClient

from shutterline import doctor
from shutterline.api.app import create_app, prepare
from streams.events import PhotoChanged
from streams.photos import jobs
from streams.pipeline import TOPICS
from streams.services import Services
from streams.storage.backup import back_up
from streams.storage.blobs import MARKER, blob_key
from streams.storage.jobs import catch_up
from streams.storage.origin import Mismatch
from streams.storage.restore import adopt, restore
from streams.topics import PHOTOS_CHANGED
from tests.support import ADMIN_KEY, delete_topics, eventually

DAY = 86_400_000_000


@pytest.fixture
def like(services):
    """Opens the same service's settings again, with some changed."""
    with ExitStack() as opened:
        yield lambda **other: opened.enter_context(closing(Services(services.config.model_copy(update=other))))


def old_blob(services, name):
    """A blob that a service of 100 days would sweep, as no photo in its Redis needs it."""
    now = services.revision()
    services.redis.hset(services.keys.origin(), "revision", now - 100 * DAY)
    services.blobs.put(key := blob_key("originals", name, now - 50 * DAY), b"x")
    return key


def as_release_made_it(services):
    services.blobs.put(MARKER, b'{"format": 1}')
    services.redis.hdel(services.keys.origin(), "id", "kafka")


@pytest.mark.parametrize(("setting", "reason"), [("prefix", "another prefix"), ("redis", "Redis was lost")])
def test_a_second_service_is_refused_the_first_ones_store_and_leaves_no_trace(services, like, setting, reason):
    url = services.config.redis
    second = like(**{setting: {"prefix": "second", "redis": type(url)(url.get_secret_value()[:-1] + "1")}[setting]})
    key = old_blob(services, "first's")
    for step in lambda _: second.prepare([]), jobs.sweep_orphans, jobs.delete_garbage:
        with pytest.raises(Mismatch, match=reason if step.__name__ == "<lambda>" else None):
            step(second)
    assert (services.blobs.get(key), list(second.redis.keys_under(second.keys("")))) == (b"x", [])
    services.prepare([])


def test_a_running_service_that_is_pointed_at_anothers_store_does_not_sweep_it(services, like, make_settings):
    with closing(Services(make_settings())) as other:
        other.prepare([])
        key = old_blob(other, "other's")
    old_blob(services, "own")
    with pytest.raises(Mismatch):
        jobs.sweep_orphans(like(blobs=other.config.blobs))
    assert other.blobs.get(key) == b"x"


def test_a_store_that_two_services_shared_under_the_release_opens_and_is_never_swept(services, like, make_settings):
    with closing(Services(make_settings())) as other:
        other.prepare([])
        as_release_made_it(other)
    as_release_made_it(services)
    both = services, like(prefix=other.config.prefix)
    keys = {old_blob(service, service.config.prefix) for service in both}
    for service in both:
        service.prepare([])
        assert adopt(service) == []
        jobs.sweep_orphans(service)
    assert adopt(services, own_store=True)
    jobs.sweep_orphans(services)
    assert set(services.blobs.list("originals")) == keys
    assert services.origin.check_store()


@pytest.mark.parametrize("evidence", ["the store's owner", "the release's photos", "events"])
def test_a_lost_redis_is_named_by_readyz_and_doctor_until_someone_starts_afresh(services, like, tmp_path, evidence):
    key = old_blob(services, "photo")
    services.admin.ensure_topics(TOPICS)
    if evidence == "the release's photos":
        as_release_made_it(services)
    if evidence == "events":
        services.publisher.send(PHOTOS_CHANGED, [PhotoChanged(id="photo")])
        services = like(blobs=str(tmp_path))
        services.blobs.put(MARKER, b'{"format": 1}')
    services.redis.unlink_under(services.keys(""))

    app, stopping = create_app(services.config), threading.Event()
    with TestClient(app, headers={"Authorization": f"Bearer {ADMIN_KEY}"}) as api, ThreadPoolExecutor(1) as thread:
        preparing = thread.submit(prepare, app, stopping)
        try:
            eventually(lambda: "Redis was lost" in api.get("/readyz").text)
            assert api.get("/v1/listings").status_code == 503
            (failed,) = [found for found in doctor.findings(services.config, services) if found["result"] == "failed"]
            assert "shutterline restore" in failed["detail"] and "shutterline adopt" in failed["detail"]
            assert "starts afresh" in adopt(services)[0]
            preparing.result(60)
        finally:
            stopping.set()
        if evidence != "events":  # that event would need a worker
            catch_up(services)
            eventually(lambda: api.get("/readyz").is_success)
            jobs.sweep_orphans(services)
            assert services.blobs.get(key) == b"x"


def test_a_backup_by_the_release_restores_into_a_lost_redis_and_leaves_a_shared_store_unowned(services, tmp_path):
    services.prepare(TOPICS)
    as_release_made_it(services)
    _, secret = services.api_keys.create("site", ("read",))
    back_up(services, tmp_path / "backup")
    services.redis.unlink_under(services.keys(""))
    restore(services, tmp_path / "backup")
    services.prepare(TOPICS)
    assert (services.api_keys.authenticate_all([secret])[0].name, services.origin.check_store()) == ("site", None)


def test_another_kafka_is_refused_until_it_is_adopted(services):
    services.prepare(TOPICS)
    delete_topics(services.config.kafka, [services.config.prefix])
    eventually(lambda: not services.origin.kafka_id())
    with pytest.raises(Mismatch, match="not the Kafka"):
        services.prepare(TOPICS)
    assert "now uses this Kafka" in adopt(services)[0]
    services.prepare(TOPICS)


def test_processes_that_begin_a_service_at_once_agree(make_settings):
    settings = make_settings()

    def begin(_):
        with closing(Services(settings)) as services:
            services.prepare([])
            return services.origin.load().service, services.origin.marker().service

    with ThreadPoolExecutor(4) as threads:
        ((service, owner),) = set(threads.map(begin, range(4)))
    assert service == owner
