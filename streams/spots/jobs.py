"""Background work: refitting the recommender, and placing every stored photo again."""

import time
from collections.abc import Callable
from typing import Any, cast
from uuid import uuid4

from processors.spots.catalogue import SpotCatalogue
from processors.spots.recommender import Recommender
from streams.services import Services
from streams.spots.keys import SpotKeys, layout_key
from streams.spots.store import Layout, all_ratings, stored_layout, update
from streams.storage.keys import digest
from streams.storage.redis import unlink_under

REST = 20
"""A refit is followed by a pause this many times as long, so that it takes at most a twentieth of one core."""


def _fit_stamp(services: Services, keys: SpotKeys) -> bytes | None:
    changes = cast("bytes | None", services.redis.get(keys.changes()))
    return changes and b"%s %d" % (changes, services.config.spots.min_users)


def refit_is_due(services: Services) -> bool:
    _, keys = stored_layout(services)
    stale = _fit_stamp(services, keys) != services.redis.hget(keys.recommender(), "stamp")
    return stale and not services.redis.exists(keys.resting())


def refit(services: Services) -> None:
    layout, keys = stored_layout(services)
    if not (stamp := _fit_stamp(services, keys)):
        return
    settings = services.config.spots.model_copy(update={"precision": layout.precision, "delta": layout.delta})
    started = time.thread_time()
    visits = {user: ratings.real for user, ratings in all_ratings(services, virtual=False).items()}
    blend = Recommender.fit(visits, settings).to_bytes() if SpotCatalogue.of(visits, settings).cells else b""
    pause = max(settings.refit_seconds, REST * (time.thread_time() - started))

    def publish(pipe: Any) -> None:
        if stored_layout(services)[0] == layout:
            pipe.multi()
            pipe.hset(keys.recommender(), mapping={"stamp": stamp, "fit": uuid4().hex, "blend": blend})
            pipe.set(keys.resting(), 1, px=int(pause * 1000) + 1)

    services.redis.transaction(publish, layout_key(services.keys))


def _rank_stamp(services: Services) -> bytes:
    ranking = services.models.ranking()
    return digest(ranking.active.version + ranking.scoring.model_dump_json()).encode()


def replace_is_due(services: Services) -> bool:
    """A rescore, new weights and a rebuild all change where photos stand, and announce no photo."""
    return _rank_stamp(services) != services.redis.get(stored_layout(services)[1].ranked())


def replace_all(services: Services, advance: Callable[[int], None] = lambda photos: None) -> None:
    """Safe beside running workers, and to repeat after a crash."""
    (layout, keys), stamp = stored_layout(services), _rank_stamp(services)
    services.redis.delete(keys.ranked())
    for generation in range(layout.generation):
        unlink_under(services.redis, SpotKeys.of(services.keys, generation).root)
    for ids in services.photos.scan_ids():
        update(services, ids)
        advance(len(ids))
    services.redis.set(keys.ranked(), stamp)


def rebuild(services: Services, advance: Callable[[int], None] = lambda photos: None) -> Layout:
    """Start the ratings afresh under the configured cell size and delta. A worker finishes it if this stops."""
    wanted = services.config.spots
    services.models.ranking()  # refuses a Redis that holds no service

    def begin(pipe: Any) -> None:
        generation = stored_layout(services)[0].generation + 1
        layout = Layout(generation=generation, precision=wanted.precision, delta=wanted.delta)
        pipe.multi()
        pipe.set(layout_key(services.keys), layout.model_dump_json())

    services.redis.transaction(begin, layout_key(services.keys))
    replace_all(services, advance)
    refit(services)
    return stored_layout(services)[0]
