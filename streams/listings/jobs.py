"""Background work: taking events out of search when their time comes, and bringing stored listings up to date."""

from more_itertools import chunked

from streams.runtime.stage import Job
from streams.services import Services
from streams.storage.redis import PAGE


def expire(services: Services) -> None:
    """Timers are kept in Redis, so one that fell due during an outage fires afterwards."""
    services.listings.announce(services.listings.apply((), services.listings.due()))


def index_people(services: Services) -> None:
    """Migrate listings from release 0.1.0, which indexed only their creators, so that an erasure finds them all."""
    root = services.keys.listing("")
    for names in chunked(services.redis.keys_under(root), PAGE):
        services.listings.index_people([name.decode().removeprefix(root) for name in names])
    services.redis.set(services.keys.people_indexed(), 1)


JOBS = (
    Job("listings-expire", 2, expire, lambda services: bool(services.listings.due())),
    Job("listings-people", 5, index_people, lambda services: not services.redis.exists(services.keys.people_indexed())),
)
