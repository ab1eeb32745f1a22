"""The `index` stage: the similarity index and the groups follow every change to a photo."""

from collections.abc import Callable, Sequence

import structlog

from streams.events import PhotoChanged
from streams.runtime.stage import Handler, Job, Stage
from streams.search.follow import follow, sync, sync_is_due
from streams.search.keys import missed_key
from streams.search.metrics import gauges
from streams.search.regroup import regroup_in_child, regroup_is_due
from streams.search.store import SearchOff, index_redis
from streams.services import Services
from streams.topics import PHOTOS_CHANGED


def start(services: Services) -> Handler:
    warned = not services.config.search.enabled

    def handle(events: Sequence[PhotoChanged]) -> None:
        nonlocal warned
        try:
            index_redis(services)
        except SearchOff as reason:
            if not warned:
                structlog.get_logger().warning(str(reason))
            warned = True
            services.redis.incr(missed_key(services.keys))
        else:
            follow(services, [event.id for event in events])

    return handle


def _if_on(due: Callable[[Services], bool]) -> Callable[[Services], bool]:
    def check(services: Services) -> bool:
        try:
            return due(services)
        except SearchOff:
            return False

    return check


STAGE = Stage(
    name="index",
    inputs=(PHOTOS_CHANGED,),
    start=start,
    jobs=(
        Job("index-sync", 5, sync, _if_on(sync_is_due)),
        Job("index-regroup", 2, regroup_in_child, _if_on(regroup_is_due)),
    ),
    gauges=gauges,
    batch_size=128,
)
