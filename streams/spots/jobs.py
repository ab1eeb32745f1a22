"""Background work: refitting the recommender, and placing every stored photo again."""

import time
from collections.abc import Callable
from uuid import uuid4

from processors.spots.catalogue import SpotCatalogue
from processors.spots.recommender import Recommender
from streams.runtime.stage import Job
from streams.services import Services
from streams.spots.state import Layout
from streams.storage.keys import SpotKeys, digest
from streams.storage.redis import Pipeline

REST = 20
"""A refit is followed by a pause this many times as long, so that it takes at most a twentieth of one core."""


def _fit_stamp(services: Services, keys: SpotKeys) -> bytes | None:
    changes = services.redis.get(keys.changes())
    return changes and b"%s %d" % (changes, services.config.spots.min_users)


def refit_is_due(services: Services) -> bool:
    _, keys = services.spots.layout()
    stale = _fit_stamp(services, keys) != services.redis.hget(keys.recommender(), "stamp")
    return stale and not services.redis.exists(keys.resting())


def refit(services: Services) -> None:
    layout, keys = services.spots.layout()
    if not (stamp := _fit_stamp(services, keys)):
        return
    settings = services.config.spots.model_copy(update={"precision": layout.precision, "delta": layout.delta})
    started = time.thread_time()
    visits = services.spots.load_all()
    fitted = Recommender.fit(visits, settings).to_bytes() if SpotCatalogue.of(visits, settings).cells else b""
    pause = max(settings.refit_seconds, REST * (time.thread_time() - started))

    def publish(pipe: Pipeline) -> None:
        if services.spots.layout()[0] == layout:
            pipe.multi()
            pipe.hset(keys.recommender(), mapping={"stamp": stamp, "fit": uuid4().hex, "blend": fitted})
            pipe.set(keys.resting(), 1, px=int(pause * 1000) + 1)

    services.redis.transact(publish, services.keys.spot_layout())


def _rank_stamp(services: Services) -> bytes:
    ranking = services.models.ranking()
    # The number sets this apart from the stamp of release 0.1.0, whose virtual ratings are to be dropped.
    return digest(f"2 {ranking.active.version} {ranking.scoring.model_dump_json()}").encode()


def replace_is_due(services: Services) -> bool:
    """A rescore, new weights and a rebuild all change where photos stand, and announce no photo."""
    return _rank_stamp(services) != services.redis.get(services.spots.layout()[1].ranked())


def replace_all(services: Services, advance: Callable[[int], None] = lambda photos: None) -> None:
    """Safe beside running workers, and to repeat after a crash."""
    (layout, keys), stamp = services.spots.layout(), _rank_stamp(services)
    services.redis.unlink(keys.ranked())
    services.redis.unlink_under(f"{keys.root}virtual:")
    for generation in range(layout.generation):
        services.redis.unlink_under(services.keys.spots(generation).root)
    for ids in services.photos.scan_ids():
        services.spots.follow(ids)
        advance(len(ids))
    services.redis.set(keys.ranked(), stamp)


def rebuild(services: Services, advance: Callable[[int], None] = lambda photos: None) -> Layout:
    """Start the ratings afresh under the configured cell size and delta. A worker finishes it if this stops."""
    wanted = services.config.spots
    services.models.ranking()  # refuses a Redis that holds no service

    def begin(pipe: Pipeline) -> None:
        generation = services.spots.layout()[0].generation + 1
        layout = Layout(generation=generation, precision=wanted.precision, delta=wanted.delta)
        pipe.multi()
        pipe.set(services.keys.spot_layout(), layout.model_dump_json())

    services.redis.transact(begin, services.keys.spot_layout())
    replace_all(services, advance)
    refit(services)
    return services.spots.layout()[0]


JOBS = (Job("spots-refit", 2, refit, refit_is_due), Job("spots-replace", 10, replace_all, replace_is_due))
