from contextlib import closing

import numpy as np
import pytest

from processors.settings import SearchSettings
from shutterline.service.status import gauges
from streams.events import PhotoChanged, PhotoDeleted, PhotoEdited
from streams.search import queries
from streams.search import regroup as regrouping
from streams.search.jobs import sync, sync_is_due
from streams.search.keys import CLUSTER_PARTS
from streams.search.queries import by_vector, groups_of, members_of
from streams.search.regroup import regroup, regroup_in_child, regroup_is_due
from streams.search.stage import STAGE
from streams.search.state import category_term, listing_term
from streams.search.store import Index, SearchOff
from streams.services import Services
from streams.storage.redis import Primary
from tests.embeddings import IndexedPhotos, index_keys, indexed_photos
from tests.servers import local_redis
from tests.support import real_photo

in_parts_too = pytest.mark.parametrize("indexed", [1, CLUSTER_PARTS], indirect=True)


@pytest.fixture
def indexed(services, request):
    services.search.part_count = getattr(request, "param", services.search.part_count)
    return IndexedPhotos(services)


def opened(settings):
    services = Services(settings)
    services.prepare([])
    return closing(services)


def group(indexed, photo):
    (number,) = groups_of(indexed.index, [photo])
    return members_of(indexed.index, [number], (), 1000)[0][0] if number else [photo]


def deletion(indexed, photo):
    return PhotoDeleted(id=photo, revision=indexed.services.revision())


@in_parts_too
def test_a_deleted_photo_leaves_nothing_behind_and_no_replay_revives_it(indexed, services):
    events = [
        indexed.event("sofa-1", caption="Blue sofa", kind="iconic", product_category="Sofas"),
        indexed.event("sofa-2", kind="scene"),
    ]
    indexed.apply(*events, follow=False)
    services.blobs.put(services.photos.get("sofa-2").rendition, real_photo())
    services.search.follow(["sofa-1", "sofa-2"])
    assert indexed_photos(services) == {"sofa-1", "sofa-2"}

    indexed.apply(deletion(indexed, "sofa-1"), deletion(indexed, "sofa-2"))
    indexed.apply(*events)

    assert not index_keys(indexed.index)


def test_a_repeat_changes_nothing_and_a_new_upload_replaces_the_old(indexed, services):
    indexed.add("cake-1", "cake-2", caption="cake")
    waiting = indexed.index.waiting()
    services.search.follow(["cake-1", "cake-2", "unknown"])
    assert indexed.index.waiting() == waiting

    indexed.add("cake-1", listing="bar", vector=indexed.vector("soup"))
    assert by_vector(indexed.index, indexed.vector("soup"), 1, terms=[listing_term("bar")])[0].similarity > 0.99
    assert [hit.photo for hit in queries.by_terms(indexed.index, [listing_term("cafe")], 9)] == ["cake-2"]
    assert group(indexed, "cake-2") == ["cake-2"]


def test_a_worker_that_is_overtaken_by_a_deletion_undoes_its_write(indexed, services, monkeypatch):
    match = Index.update

    def late(*arguments):
        monkeypatch.undo()
        indexed.apply(deletion(indexed, "cake-1"))
        match(*arguments)

    monkeypatch.setattr(Index, "update", late)
    indexed.add("cake-1")
    assert indexed_photos(services) == set()


def test_a_vector_of_the_wrong_size_does_not_spoil_the_index(indexed, services):
    indexed.add("odd", vector=np.ones(7))
    indexed.add("cake-1")
    assert indexed_photos(services) == {"cake-1"}


@in_parts_too
def test_a_new_photo_joins_a_group_at_once_and_a_lost_canonical_is_replaced_at_once(indexed):
    for photo, quality in ("cake-1", 0.5), ("soup-1", 0.5), ("cake-2", 0.9), ("cake-3", 0.7), ("cake-4", 0.1):
        indexed.add(photo, quality=quality)
    assert group(indexed, "cake-1") == ["cake-2", "cake-3", "cake-1", "cake-4"]
    assert group(indexed, "soup-1") == ["soup-1"]

    indexed.apply(deletion(indexed, "cake-2"))
    assert group(indexed, "cake-1")[0] == "cake-3"
    indexed.apply(PhotoEdited(id="cake-3", revision=indexed.services.revision(), hidden=True))
    assert group(indexed, "cake-1") == ["cake-1", "cake-4"]


@in_parts_too
def test_regrouping_respects_what_changed_while_it_ran(indexed, services, monkeypatch):
    indexed.add(*(f"{subject}-{view}" for subject in ("cake", "soup") for view in range(5)))
    find = regrouping.find_groups

    def slow(*arguments):
        indexed.apply(
            deletion(indexed, "cake-0"), indexed.event("cake-new"), indexed.event("soup-0", vector=indexed.vector("x"))
        )
        return find(*arguments)

    monkeypatch.setattr(regrouping, "find_groups", slow)
    regroup(services)
    assert set(group(indexed, "cake-1")) == {"cake-1", "cake-2", "cake-3", "cake-4", "cake-new"}
    assert set(group(indexed, "soup-1")) == {"soup-1", "soup-2", "soup-3", "soup-4"}
    assert indexed.index.waiting() == 3


def test_the_background_job_finds_looser_groups_and_then_rests(make_settings):
    with opened(make_settings(search=SearchSettings(quiet_seconds=500))) as services:
        indexed = IndexedPhotos(services)
        assert not regroup_is_due(services)
        indexed.add(
            *(f"cake-{view}" for view in range(6)), "soup", alike=indexed.index.manifest.subject_similarity + 0.15
        )
        assert len(group(indexed, "cake-0")) < 6 and not regroup_is_due(services)  # the burst has only begun
        assert services.redis.delete(services.keys.regroup_pause("recent"))
        indexed.add("soup")
        assert regroup_is_due(services)  # it has gone on for too long

        regroup_in_child(services)
        assert len(group(indexed, "cake-0")) == 6 and group(indexed, "soup") == ["soup"]
        assert indexed.index.waiting() == 0

        indexed.add("cake-7")
        assert services.redis.delete(services.keys.regroup_pause("resting")) and not regroup_is_due(services)
        assert services.redis.delete(services.keys.regroup_pause("busy")) and regroup_is_due(services)


@pytest.mark.parametrize("exact_up_to", [0, 2000])
@in_parts_too
def test_filters_hold_on_the_graph_and_in_an_exact_search(indexed, monkeypatch, exact_up_to):
    monkeypatch.setattr(queries, "EXACT_UP_TO", exact_up_to)
    odd = 'x") || ("1 * \\ é'
    indexed.add(*(f"cake-{view}" for view in range(30)))
    indexed.add("soup-1", listing=odd)
    indexed.add("tea-1", listing=odd, category="drink")

    def found(**filters):
        return {hit.photo for hit in by_vector(indexed.index, indexed.vector("cake"), 5, **filters)}

    assert found(terms=[listing_term(odd)]) == {"soup-1", "tea-1"}
    assert found(terms=[listing_term(odd), category_term("Food")]) == {"soup-1"}
    assert found(terms=[listing_term(odd)], without=category_term("food")) == {"tea-1"}
    assert found(terms=[listing_term("nowhere")]) == set()


def test_an_index_in_its_own_redis_is_rebuilt_when_lost(make_settings, tmp_path):
    with local_redis(tmp_path) as url, opened(make_settings(search=SearchSettings(redis=url))) as services:
        indexed = IndexedPhotos(services)
        indexed.add("cake-1", "cake-2", "soup-1")
        sync(services)
        assert not sync_is_due(services) and not list(services.redis.keys_under(services.keys.index_root()))

        indexed.index.redis.flushall()
        assert sync_is_due(services)
        sync(services)
        assert indexed_photos(services) == {"cake-1", "cake-2", "soup-1"}


def test_changes_made_while_search_was_off_are_caught_up(indexed, services):
    indexed.add("cake-1")
    sync(services)
    indexed.apply(deletion(indexed, "cake-1"), indexed.event("soup-1"), follow=False)
    with opened(services.config.model_copy(update={"search": SearchSettings(enabled=False)})) as off:
        STAGE.start(off).handle([PhotoChanged(id="cake-1"), PhotoChanged(id="soup-1")])
        assert not any(job.due(off) for job in STAGE.jobs)
        assert "shutterline_indexed_photos" not in {
            gauge.name for gauge in gauges(off, {"kafka": "down", "redis": None})
        }
        with pytest.raises(SearchOff, match="turned off"):
            off.search.index()

    assert indexed_photos(services) == {"cake-1"} and sync_is_due(services)
    sync(services)
    assert indexed_photos(services) == {"soup-1"}


def test_each_model_has_its_own_index_until_it_goes_out_of_use(indexed, services, tmp_path):
    from models.bundle import derive_bundle, load_bundle

    fast = load_bundle("fast")
    other = services.models.store(derive_bundle(fast, tmp_path / "other", fast.onnx_path.read_bytes()))
    first = indexed.event("cake-1")
    indexed.apply(
        first, indexed.event("cake-1", model=other.version, revision=first.upload.revision), indexed.event("soup")
    )
    sync(services)

    services.models.change(lambda _: {"next": other})
    assert sync_is_due(services)
    sync(services)
    assert (len(indexed.index), len(services.search.index(other))) == (2, 1)

    services.models.change(lambda ranking: {"active": other, "next": None, "previous": ranking.active})
    sync(services)
    assert indexed_photos(services) == {"cake-1"}
    assert not index_keys(indexed.index) and not any(indexed.index.progress("changes"))


def test_search_is_off_on_a_server_that_has_no_vector_sets(services, monkeypatch):
    knows = Primary.knows
    monkeypatch.setattr(Primary, "knows", lambda primary, command: knows(primary, f"{command}-MISSING"))
    with closing(Services(services.config)) as without:
        with pytest.raises(SearchOff, match="no vector sets"):
            without.search.index()
        STAGE.start(without).handle([PhotoChanged(id="cake-1")])
        assert not any(job.due(without) for job in STAGE.jobs)
