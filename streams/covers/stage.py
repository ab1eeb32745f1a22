"""The `covers` stage: record what happened to each photo, refresh its listing's covers, and tell the other stages."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import structlog

from streams import metrics
from streams.covers.store import refresh_covers, set_business_type
from streams.events import (
    MICROSECONDS,
    Event,
    ListingCreated,
    ListingErased,
    PhotoChanged,
    RescoreRequested,
    UserErased,
)
from streams.photos import jobs
from streams.photos.state import Photo, PhotoEvent
from streams.photos.store import PAGE, Owner
from streams.runtime.stage import Handler, Job, Stage
from streams.services import Services
from streams.topics import (
    COVERS_CHANGED,
    LISTINGS_CREATED,
    PHOTOS_ANALYSED,
    PHOTOS_BACKFILL,
    PHOTOS_CHANGED,
    PHOTOS_EDITED,
)

log = structlog.get_logger(__name__)

ACTIVITY_STEP = 10
ACTIVITY_SECONDS = 3600


def handle(services: Services, events: Sequence[Event]) -> None:
    listings: set[str] = set()
    for event in events:
        if isinstance(event, ListingCreated | ListingErased):
            set_business_type(services, event)
            listings.add(event.id)
        if isinstance(event, ListingErased | UserErased):
            owner: Owner = "user" if isinstance(event, UserErased) else "listing"
            # Each deletion is an event of its own, so that it reaches every stage whenever this one dies.
            for deletions in services.photos.erase(owner, event.id, event.revision):
                services.publisher.send(PHOTOS_EDITED, deletions)

    changes = services.photos.apply([event for event in events if isinstance(event, PhotoEvent)])
    photos = [photo for _, photo in changes]
    refresh_covers(services, sorted(listings.union(*(photo.listings for photo in photos))))
    _note_activity(services, [new for old, new in changes if new.analysis and _analysed(old) != _analysed(new)])
    services.publisher.send(PHOTOS_CHANGED, [PhotoChanged(id=photo.id) for photo in photos])

    # A photo that was being analysed as a rescore began has missed the new model.
    versions = services.models.ranking().versions
    behind = [photo for photo in photos if photo.ready and not all(map(photo.judgement, versions))]
    services.publisher.send(PHOTOS_BACKFILL, [RescoreRequested(id=p.id, revision=p.upload.revision) for p in behind])


def _analysed(photo: Photo) -> int:
    return photo.analysis.upload.revision if photo.analysis else 0


def _note_activity(services: Services, finished: Sequence[Photo]) -> None:
    if not finished:
        return
    now = time.time()
    waits = [max(0.0, now - photo.upload.revision / MICROSECONDS) for photo in finished]
    for wait in waits:
        metrics.END_TO_END_SECONDS.observe(wait)
    key = services.keys.activity(int(now) // ACTIVITY_STEP * ACTIVITY_STEP)
    pipe = services.redis.pipeline()
    pipe.hincrby(key, "photos", len(waits))
    pipe.hincrbyfloat(key, "seconds", sum(waits))
    pipe.expire(key, ACTIVITY_SECONDS)
    pipe.execute()


def rerank(services: Services) -> None:
    """After a change of weights or model, shelve every photo and choose every listing's covers again."""
    ranking = services.models.ranking()
    for ids in services.photos.scan_ids():
        services.photos.rerank(ids)
    start = b"-"
    while names := cast(Any, services.redis.zrangebylex(services.keys.listings(), start, "+", 0, PAGE)):
        refresh_covers(services, [name.decode() for name in names])
        start = b"(" + names[-1]
    services.models.change(lambda now: {"settled": True, "retired": ()} if now == ranking else {})
    log.info("ranked again", model=ranking.active.version)


def start(services: Services) -> Handler:
    """The worker that started last decides the weights."""
    scoring, covers = services.config.scoring, services.config.covers
    services.models.change(
        lambda known: (
            {}
            if (known.scoring, known.covers) == (scoring, covers)
            else {"scoring": scoring, "covers": covers, "settled": False}
        )
    )
    return partial(handle, services)


COVERS = Stage(
    "covers",
    inputs=(PHOTOS_ANALYSED, PHOTOS_EDITED, LISTINGS_CREATED),
    start=start,
    outputs=(COVERS_CHANGED, PHOTOS_CHANGED, PHOTOS_BACKFILL),
    jobs=(Job("rerank", 1, rerank, due=lambda services: not services.models.ranking().settled), *jobs.JOBS),
    within=0.015,
)
