"""Making the index match the photos' records. It is safe to repeat, and beside other workers."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import structlog
from numpy.typing import NDArray

from models.embed import embed_scene
from processors.images.decode import decode
from processors.search.groups import SCORE_WEIGHT
from processors.search.scale import Scale
from streams.analyse.models import Ranking
from streams.photos.state import Photo
from streams.search import metrics
from streams.search.keys import IndexKeys, missed_key, synced_key, versions_key
from streams.search.store import Entry, Index, index_redis
from streams.services import Services
from streams.storage.blobs import MissingBlob
from streams.storage.keys import digest
from streams.storage.redis import unlink_under

NEEDS_CROPS = -1
WRITES_AT_ONCE = 16
"""Adding a vector holds Redis for most of a millisecond, and uploads may be waiting on the same server."""


def follow(services: Services, ids: Sequence[str]) -> None:
    ranking = services.models.ranking()
    photos = services.photos.load(list(dict.fromkeys(ids)))
    while photos:
        for model in ranking.models:
            _match(Index(services, model), photos, ranking)
        # The index may be on another server, so no transaction spans both. Whoever wrote last looks again.
        again = services.photos.load([photo.id for photo in photos])
        photos = [now for now, before in zip(again, photos, strict=True) if now != before]


def _match(index: Index, photos: Sequence[Photo], ranking: Ranking) -> None:
    changed = 0
    for start in range(0, len(photos), WRITES_AT_ONCE):
        some = photos[start : start + WRITES_AT_ONCE]
        for photo, outcome in zip(some, _write(index, some, ranking), strict=True):
            if outcome == NEEDS_CROPS and (crops := _crops(index, photo)):
                (outcome,) = _write(index, [photo], ranking, crops)
            changed += outcome == 1
    metrics.INDEX_WRITES.inc(changed)


def _write(index: Index, photos: Sequence[Photo], ranking: Ranking, crops: Sequence[NDArray[Any]] = ()) -> list[int]:
    version, settings = index.model.version, index.services.config.search
    least = Scale.of(index.manifest.subject_similarity, settings.tightness).surely
    pipe = index.redis.pipeline(transaction=False)
    pipe.sadd(versions_key(index.services.keys), version)
    pipe.set(index.keys.pause("busy"), 1, px=int(settings.quiet_seconds * 1000) + 1)
    for photo in photos:
        entry, judgement = index.entry(photo, ranking), index.judgement(photo)
        if entry and judgement:
            vectors = (np.asarray(vector, "<f4").tobytes() for vector in (judgement.vector, *crops))
            about = entry.model_dump_json(), photo.upload.listing
            index.write(pipe, "put", photo.id, *about, least, SCORE_WEIGHT, *vectors)
        else:
            index.write(pipe, "remove", photo.id)
    return list(pipe.execute()[2:])


def _crops(index: Index, photo: Photo) -> list[NDArray[np.float32]]:
    services = index.services
    try:
        rendition = services.blobs.get(photo.rendition)
    except MissingBlob:
        services.check_blobs()
        if services.photos.load([photo.id]) == [photo]:
            raise
        return []  # It has just been deleted or replaced.
    with metrics.CROP_SECONDS.time():
        return list(embed_scene(services.models.open(index.model), decode(rendition).image))


def _sync_stamp(services: Services) -> bytes:
    """No photo is announced by a rescore, new weights, a restore, a spell with search off or a restart of its Redis."""
    ranking = services.models.ranking()
    run = cast(Any, index_redis(services).info("server"))["run_id"] if services.config.search.redis else ""
    missed = services.redis.get(missed_key(services.keys))
    origin = services.redis.hmget(services.keys.origin(), "revision", "restored")
    return digest(repr((ranking.versions, ranking.scoring.model_dump_json(), missed, origin, run))).encode()


def sync_is_due(services: Services) -> bool:
    return _sync_stamp(services) != index_redis(services).get(synced_key(services.keys))


def sync(services: Services) -> None:
    """Compare every photo with the index, and drop the indexes of models that are no longer in use."""
    redis: Any = index_redis(services)
    stamp, ranking = _sync_stamp(services), services.models.ranking()
    redis.delete(synced_key(services.keys))
    for version in {name.decode() for name in redis.smembers(versions_key(services.keys))} - set(ranking.versions):
        unlink_under(redis, IndexKeys.of(services.keys, version).root)
        redis.srem(versions_key(services.keys), version)

    for model in ranking.models:
        index = Index(services, model)
        for ids in services.photos.scan_ids():
            _repair(index, dict(zip(ids, redis.hmget(index.keys.entries(), ids), strict=True)), ranking)
        for stored in index.scan():
            _repair(index, stored, ranking)
    redis.set(synced_key(services.keys), stamp)


def _repair(index: Index, stored: dict[str, Any], ranking: Ranking) -> None:
    wrong = [
        photo.id
        for photo in index.services.photos.load(list(stored))
        if (stored[photo.id] and Entry.model_validate_json(stored[photo.id])) != index.entry(photo, ranking)
    ]
    try:
        follow(index.services, wrong)
    except MissingBlob:
        for photo in wrong:
            try:
                follow(index.services, [photo])
            except MissingBlob:
                structlog.get_logger().warning("A scene has no rendition, so it is not indexed.", photo=photo)
