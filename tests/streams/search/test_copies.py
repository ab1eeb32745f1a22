"""Many copies of one picture never trap a search, and are still found and grouped."""

import numpy as np
import pytest

from processors.search.graph import unit
from streams.events import PhotoDeleted
from streams.search.queries import by_vector, groups_of
from streams.search.regroup import regroup
from streams.search.stage import STAGE
from streams.search.state import listing_term
from tests.embeddings import IndexedPhotos, indexed_photos

OTHERS = [f"other{number}" for number in range(150)]


def store(services, copies, alike):
    """The copies lie amid the other photos, where searches pass by."""
    indexed = IndexedPhotos(services)
    vectors = {name: indexed.vector(name) for name in OTHERS}
    centre = unit(np.sum(list(vectors.values()), 0))
    for number in range(copies):
        vectors[f"copy{number}"] = unit(alike**0.5 * centre + (1 - alike) ** 0.5 * indexed.vector(f"noise{number}"))
    names = sorted(vectors, key=lambda name: name in OTHERS[30:])
    indexed.apply(*(indexed.event(name, name[:4], vector=vectors[name]) for name in names))
    return indexed.index, vectors


def nearest(index, vector, count=1, **filters):
    return [hit.photo for hit in by_vector(index, vector, count, **filters)]


def check(index, vectors):
    copies = sorted(vectors.keys() - OTHERS)
    assert [name for name in OTHERS if nearest(index, vectors[name]) != [name]] == []
    assert all(by_vector(index, vectors[name], 1)[0].similarity > 0.995 for name in copies[::10])
    everything = nearest(index, vectors[copies[0]], 2000)
    assert sorted(everything[: len(copies)]) == copies and len(everything) == len(vectors)
    assert sorted(nearest(index, vectors[copies[0]], 2000, terms=[listing_term("copy")])) == copies


@pytest.mark.parametrize(("copies", "alike"), [(70, 1), (700, 1), (700, 0.99), (700, 0.8)])
def test_copies_hide_no_other_photo_and_make_one_group(services, copies, alike):
    index, vectors = store(services, copies, alike)
    check(index, vectors)
    for _ in range(2):
        (group,) = set(groups_of(index, list(vectors.keys() - OTHERS)))
        assert group and group not in groups_of(index, OTHERS)
        regroup(services)


def test_copies_are_found_while_any_is_left_and_then_leave_nothing(services):
    index, vectors = store(services, 70, 0.99)
    for names in [f"copy{number}" for number in range(40)], [f"copy{number}" for number in range(40, 69)], vectors:
        check(index, vectors)
        IndexedPhotos(services).apply(*(PhotoDeleted(id=name, revision=services.revision()) for name in names))
        vectors = {name: vector for name, vector in vectors.items() if name not in names}
    assert not list(index.redis.keys_under(index.keys.vectors("photos")))


def test_an_index_of_the_first_release_is_searched_and_then_mended(services):
    index, vectors = store(services, 700, 1)
    index.redis.unlink_under(index.keys.vectors("photos"))
    pipe = index.redis.pipeline()
    for name, vector in vectors.items():
        pipe.execute_command(
            "VADD", index.keys.vectors("photos"), "FP32", vector.astype("<f4").tobytes(), name, "EF", 64
        )
    pipe.execute()
    assert (
        nearest(index, vectors["copy0"]) and len(nearest(index, vectors["copy0"], 999, terms=["listing:copy"])) == 700
    )
    IndexedPhotos(services).apply(PhotoDeleted(id="copy0", revision=services.revision()))
    del vectors["copy0"]

    (job,) = (job for job in STAGE.jobs if job.name == "index-mend")
    assert job.due(services)
    job.run(services)
    assert not job.due(services) and indexed_photos(services) == vectors.keys()
    check(index, vectors)
