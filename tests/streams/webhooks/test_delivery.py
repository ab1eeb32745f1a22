"""The stage's handler and its sender, on real Redis and Kafka, with pauses of milliseconds."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest
from confluent_kafka import TopicPartition

from streams.covers import stage as covers_stage
from streams.events import CoversChanged, ListingDecided, PhotoDeleted, PhotoRefused
from streams.pipeline import TOPICS, running
from streams.runtime import retention
from streams.services import Services
from streams.storage.backup import back_up
from streams.storage.restore import restore
from streams.topics import DEAD_LETTERS, PHOTOS_REFUSED, WEBHOOKS_REPLAYED
from streams.webhooks import jobs, retries
from streams.webhooks.stage import STAGE
from tests.receiver import SECRET, TOKEN, Site
from tests.support import analysed, events_on, eventually

OTHER_SECRET = "whsec_" + "b3RoZXIg" * 4
revisions = itertools.count(time.time_ns() // 1000)


def covers(listing):
    return CoversChanged(listing=listing, revision=next(revisions), model="m", covers=())


def decided(listing, decision="event"):
    fields = {"by": "user-7", "decided_at": None, "searchable": True, "searchable_until": None}
    return ListingDecided(listing=listing, revision=next(revisions), decision=decision, **fields)


def rejected(listing, photo="p"):
    fields = {"status": "rejected", "reason": "It is cut off.", "replacement": False}
    return PhotoRefused(id=photo, listing=listing, revision=next(revisions), **fields)


def queue(services, *events):
    STAGE.start(services).handle(events)


@contextmanager
def sending(services):
    with ThreadPoolExecutor(1) as thread, closing(jobs.Sender(services)) as sender:
        run = thread.submit(sender.run)
        yield
    run.result()


def drained(services):
    eventually(lambda: not services.webhooks.count())


def revisions_of(calls):
    return [call["data"]["revision"] for call in calls]


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.002)
    monkeypatch.setattr(retries, "LONGEST_PAUSE", 0.01)
    monkeypatch.setattr(retries, "PATIENCE", {"refused": 3, "error": 4})
    monkeypatch.setattr(jobs, "_POLL_SECONDS", 0.005)
    monkeypatch.setattr(jobs, "_STOP_SECONDS", 0.1)
    monkeypatch.setattr(jobs, "_IDLE_SECONDS", 600)


@pytest.fixture
def site():
    with Site() as site, site.listening():
        yield site


@pytest.fixture
def hooked(make_settings):
    """Makes a service that posts to a site."""
    with ExitStack() as undo:

        def make(site, **webhook):
            settings = make_settings(webhook={"url": site.url, "secret": SECRET} | webhook)
            services = undo.enter_context(closing(Services(settings)))
            services.prepare([])
            return services

        yield make


@pytest.mark.parametrize("known", [SECRET, OTHER_SECRET])
def test_during_a_rotation_either_secret_verifies_and_no_person_is_named(site, hooked, known):
    site.secret, services = known, hooked(site, old_secret=OTHER_SECRET, url=site.url.replace("//", "//me:p%40ss@"))
    queue(services, event := decided("café"))
    with sending(services):
        drained(services)
    [call] = site.calls
    assert site.login == "Basic bWU6cEBzcw=="
    assert (call.keys(), call["type"]) == ({"id", "type", "timestamp", "data"}, "listing.decided")
    assert call["data"] == event.model_dump(exclude={"by", "type", "format"})


def test_a_site_that_was_down_gets_each_listings_events_in_order_with_only_the_newest_covers(hooked):
    with Site() as site:
        services = hooked(site)
        events = [covers("a"), decided("a"), rejected("a"), decided("a", None), covers("a")]
        queue(services, *events, *reversed(events))
        with sending(services):
            failure = eventually(lambda: services.webhooks.delivery().failure)
            assert "cannot be reached" in failure and TOKEN not in failure
            with site.listening():
                drained(services)
    assert revisions_of(site.calls) == [event.revision for event in events[1:]]
    queue(services, events[1], events[3])  # as the listings stage repeats them
    assert services.webhooks.count() == 0


@pytest.mark.parametrize("status", [400, 401, 404, 500, (307, {"location": "/elsewhere"})], ids=str)
def test_a_site_that_refuses_everything_buries_nothing(site, hooked, status):
    services, site.answer = hooked(site), lambda call: status
    queue(services, *(covers(f"l{n}") for n in range(3)))
    with sending(services):
        eventually(lambda: len(site.calls) > 3 * 3 * max(retries.PATIENCE.values()))
        site.answer = lambda call: 204
        drained(services)
    assert len(site.accepted) == len({call["id"] for call in site.calls}) == 3
    assert (services.dead_letters.count(), site.paths) == (0, {f"/hooks?key={TOKEN}"})


def test_an_event_that_is_always_refused_lets_the_rest_by_and_is_replayed_to_the_site_alone(site, hooked):
    services = hooked(site)
    services.admin.ensure_topics([DEAD_LETTERS, WEBHOOKS_REPLAYED])
    site.answer = lambda call: 422 if call["type"] == "listing.decided" else 204
    queue(services, decided("a"), covers("a"))
    with sending(services):
        drained(services)
        [letter], _ = services.dead_letters.page()
        assert ([call["type"] for call in site.accepted], "422" in letter.reason) == (["covers.changed"], True)
        assert services.redis.ttl(services.keys.dead_letter(letter.id)) == -1
        site.answer = lambda call: 204
        services.dead_letters.replay(letter)
        queue(services, *events_on(services, WEBHOOKS_REPLAYED))
        drained(services)
    assert site.accepted[1:] == site.calls[:1]


def test_a_decision_never_arrives_after_the_one_that_overtook_it(site, hooked):
    services, site.answer = hooked(site), lambda call: 500 if call["data"]["decision"] else 204
    queue(services, decided("a"), undone := decided("a", None))
    with sending(services):
        drained(services)
    assert revisions_of(site.calls[-1:]) == revisions_of(site.accepted) == [undone.revision]


def test_a_call_that_times_out_is_sent_again_under_its_id(site, hooked):
    services, released = hooked(site, timeout=0.5), threading.Event()
    site.answer = lambda call: 204 if site.calls[1:] else released.wait(300) and 500
    queue(services, rejected("a"))
    with sending(services):
        drained(services)
    released.set()
    assert site.calls[0] == site.calls[1]


def test_a_restore_brings_back_the_calls_that_waited_and_holds_them_until_it_has_caught_up(site, hooked, tmp_path):
    services = hooked(site)
    services.prepare(TOPICS)
    queue(services, rejected("a"))
    back_up(services, tmp_path / "backup")
    [call] = services.webhooks.queued("a")
    services.webhooks.remove(call)
    services.publisher.send(PHOTOS_REFUSED, [rejected("b")])
    services.admin.move("webhooks", place := {(PHOTOS_REFUSED.name, 0): 1})
    restore(services, tmp_path / "backup")
    assert (services.webhooks.queued("a"), jobs.JOB.due(services)) == ([call], False)
    assert services.admin.positions("webhooks", place) == {(PHOTOS_REFUSED.name, 0): 0}


def test_retry_after_holds_every_listing(site, hooked):
    services, times = hooked(site, concurrency=1), []
    site.answer = lambda call: times.append(time.monotonic()) or (204 if times[1:] else (503, {"retry-after": "1"}))
    queue(services, covers("a"), covers("b"))
    with sending(services):
        drained(services)
    assert len(site.accepted) == 2 and times[1] - times[0] >= 1


def test_listings_are_sent_side_by_side_up_to_the_limit(site, hooked):
    services, together, inside, most = hooked(site, concurrency=8), threading.Barrier(8, timeout=60), [], []

    def answer(call):
        inside.append(call["data"]["listing"])
        together.wait()
        most.append(list(inside))
        together.wait()
        inside.remove(call["data"]["listing"])
        return 204

    site.answer = answer
    queue(services, *(make(f"l{n}") for n in range(16) for make in (rejected, covers)))
    with sending(services):
        drained(services)
    assert len(site.calls) == 32
    assert {len(listings) for listings in most} == {len(set(listings)) for listings in most} == {8}


def test_a_call_that_hangs_delays_neither_other_listings_nor_a_stop(site, hooked):
    services, released = hooked(site, timeout=300), threading.Event()
    site.answer = lambda call: released.wait(300) and 500 if call["data"]["listing"] == "slow" else 204
    queue(services, covers("slow"))
    with sending(services):
        eventually(lambda: site.calls)
        queue(services, covers("quick"))
        eventually(lambda: services.webhooks.count() == 1 and site.accepted)
    assert len(services.webhooks.queued("slow")) == 1
    released.set()


def test_covers_that_waited_do_not_name_a_photo_deleted_since(site, hooked):
    services = hooked(site)
    services.admin.ensure_topics(covers_stage.STAGE.outputs)
    handler, model = covers_stage.STAGE.start(services), services.models.ranking().active.version
    handler.handle([photo := analysed("p", model=model)])
    queue(services, *services.covers.load(["cafe"]))
    handler.handle([PhotoDeleted(id="p", revision=photo.upload.revision + 1)])
    with sending(services):
        drained(services)
    assert site.calls == []


def test_a_refusal_is_announced_again_on_a_replay_and_not_once_its_photo_is_deleted(services):
    services.admin.ensure_topics(covers_stage.STAGE.outputs)
    handler = covers_stage.STAGE.start(services)
    nothing = {"status": "failed", "reason": "site/user-7/p.jpg is missing", "facts": None, "judgements": ()}
    failed = analysed("p", model="m", user="user-7").model_copy(update=nothing)
    for event in failed, failed, PhotoDeleted(id="p", revision=failed.upload.revision), failed:
        handler.handle([event])
    first, second = events_on(services, PHOTOS_REFUSED)
    assert (first, first.status, "user-7" in first.model_dump_json()) == (second, "failed", False)


def test_refusals_that_expired_while_webhooks_were_off_are_no_loss_and_no_bar_to_a_restore(services, tmp_path):
    services.prepare(TOPICS)
    back_up(services, tmp_path / "backup")
    services.publisher.send(PHOTOS_REFUSED, [rejected("a")])
    place = TopicPartition(f"{services.config.prefix}.{PHOTOS_REFUSED.name}", 0, 1)
    services.admin._client.delete_records([place])[place].result()
    restore(services, tmp_path / "backup")
    assert "webhooks" not in running(services.config)
    webhook = type(services.config.webhook)(url="http://127.0.0.1:1/", secret=SECRET)
    with closing(Services(services.config.model_copy(update={"webhook": webhook}))) as turned_on:
        assert "webhooks" in retention.look(turned_on)
        assert retention.expired(turned_on) == {}
