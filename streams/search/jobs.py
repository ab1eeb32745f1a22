"""Background work: comparing the whole index with the photos' records, and starting a regrouping."""

from collections.abc import Callable, Mapping

import structlog
from more_itertools import chunked

from processors.search.words import stemmer_version
from streams.analyse.models import Ranking
from streams.runtime.stage import Job
from streams.search.keys import IndexPart, parts_root
from streams.search.regroup import regroup_in_child, regroup_is_due
from streams.search.state import Entry
from streams.search.store import Index, SearchOff
from streams.services import Services
from streams.storage.blobs import MissingBlob
from streams.storage.keys import digest
from streams.storage.redis import PAGE


def _sync_stamp(services: Services) -> bytes:
    """What changes the index and announces no photo.

    That is a rescore, new weights, another stemmer, a restore, a spell with search off or a restart of its Redis.
    """
    ranking = services.models.ranking()
    run = sorted(services.search.redis.identities()) if services.config.search.redis else ""
    missed = services.redis.get(services.keys.index_missed())
    origin = services.redis.hmget(services.keys.origin(), ["revision", "restored"])
    stemmer = stemmer_version(services.config.search.language)
    return digest(repr((ranking.versions, ranking.scoring.model_dump_json(), stemmer, missed, origin, run))).encode()


def sync_is_due(services: Services) -> bool:
    return set(services.search.index().progress("synced")) != {_sync_stamp(services)}


def stems_differently(services: Services) -> bool:
    """Whether the latest sync was begun with another stemmer than this process has."""
    theirs = services.search.redis.get(services.keys.index_stemmer())
    return theirs is not None and theirs.decode() != stemmer_version(services.config.search.language)


def sync(services: Services) -> None:
    """Compare every photo with the index, and drop the indexes of models that are no longer in use."""
    redis, stamp, ranking = services.search.redis, _sync_stamp(services), services.models.ranking()
    primaries, active = redis.identities(), services.search.index(ranking.active)
    active.set_progress("synced", "")
    redis.set(services.keys.index_stemmer(), stemmer_version(services.config.search.language))
    _drop_unused(services)

    for index in map(services.search.index, ranking.models):
        for ids in services.photos.scan_ids():
            entries = (Entry.model_validate_json(e) if e else None for e in index.fields(IndexPart.entries, ids))
            _repair(services, index, dict(zip(ids, entries, strict=True)), ranking)
        for stored in chunked(index.scan(), PAGE):
            _repair(services, index, dict(stored), ranking)
    # A failover may have undone some of this, and then it is still due.
    if redis.identities() == primaries:
        active.set_progress("synced", stamp)


def _drop_unused(services: Services) -> None:
    redis = services.search.redis
    for page in chunked(redis.keys_under(parts_root(services.keys)), PAGE):
        # Read after the names, so that an index which has just been begun is among them.
        indexes = map(services.search.index, services.models.ranking().models)
        roots = tuple(part.root.encode() for index in indexes for part in index.parts)
        if unused := [key for key in page if not key.startswith(roots)]:
            redis.unlink(*unused)


def _repair(services: Services, index: Index, stored: Mapping[str, Entry | None], ranking: Ranking) -> None:
    wrong = [
        photo.id for photo in services.photos.load(list(stored)) if stored[photo.id] != index.entry(photo, ranking)
    ]
    try:
        services.search.follow(wrong)
    except MissingBlob:
        for photo in wrong:
            try:
                services.search.follow([photo])
            except MissingBlob:
                structlog.get_logger().warning("A scene has no rendition, so it is not indexed.", photo=photo)


def _if_on(due: Callable[[Services], bool]) -> Callable[[Services], bool]:
    def check(services: Services) -> bool:
        try:
            return due(services)
        except SearchOff:
            return False

    return check


JOBS = (
    Job("index-sync", 5, sync, _if_on(sync_is_due)),
    Job("index-regroup", 2, regroup_in_child, _if_on(regroup_is_due)),
)
