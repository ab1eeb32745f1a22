"""Background jobs that remove what nothing needs any more, and pick up what Kafka has dropped."""

from typing import get_args

import structlog
from more_itertools import chunked

from processors.errors import Unavailable
from streams.events import MICROSECONDS
from streams.photos.queries import photo_totals
from streams.photos.state import blobs_needed
from streams.runtime.stage import Job
from streams.services import Services
from streams.storage.blobs import Kind, blob_key, blob_owner
from streams.storage.redis import PAGE
from streams.topics import PHOTOS_BACKFILL

log = structlog.get_logger(__name__)


def delete_garbage(services: Services) -> None:
    """Delete the blobs of deleted and replaced photos."""
    services.origin.check_store()
    key, fault = services.keys.garbage(), None
    for blobs in chunked(services.redis.sscan_iter(key, count=100), 100):
        deleted = []
        for blob in blobs:
            try:
                _delete(services, blob.decode())
                deleted.append(blob)
            except Unavailable as error:  # if it is this blob alone, the others must still go
                services.check_blobs()
                fault = error
        if deleted:
            services.redis.srem(key, *deleted)
    if fault:
        raise fault


def _delete(services: Services, key: str) -> None:
    """The pictures that were made for browsers go with the rendition."""
    if key.startswith("renditions/") and (owner := blob_owner(key)):
        for resized in list(services.blobs.list(blob_key("resized", *owner))):
            services.blobs.delete(resized)
    services.blobs.delete(key)


def sweep_orphans(services: Services) -> None:
    """Delete the blobs of uploads that died between the blob store and Kafka.

    A blob is spared while its event could still be on Kafka, and for good unless it was written while this state
    owned the store: an empty or wrong Redis must not empty it, and neither must a service that shares it.
    """
    if (begun := services.origin.check_store()) is None:
        return
    before = services.revision() - (services.config.retention_days + 2) * 86_400 * MICROSECONDS
    swept = 0
    for folder in get_args(Kind):
        owned = ((key, owner) for key in services.blobs.list(folder) if (owner := blob_owner(key)))
        old = ((key, photo, revision) for key, (photo, revision) in owned if begun < revision < before)
        for page in chunked(old, PAGE):
            photos = services.photos.load([photo for _, photo, _ in page])
            if services.origin.check_store() != begun:  # Redis was replaced meanwhile, so these records prove nothing
                return
            for (key, _, revision), photo in zip(page, photos, strict=True):
                made_from = blob_key("renditions", photo.id, revision) if folder == "resized" else key
                if made_from not in blobs_needed(photo, keep_originals=True):
                    services.blobs.delete(key)
                    swept += 1
    log.info("swept the blob store", orphans=swept)


def requeue_stranded(services: Services) -> None:
    """Send again each upload that outwaited Kafka's retention, as when the workers were off for a week."""
    before = services.revision() - services.config.retention_days * 86_400 * MICROSECONDS
    for page in services.photos.scan():
        services.publisher.send(PHOTOS_BACKFILL, [u for photo in page for u in photo.waiting if u.revision < before])


JOBS = (
    Job("stranded", 86_400, requeue_stranded, due=lambda services: photo_totals(services)["pending"] > 0),
    Job("garbage", 1, delete_garbage, due=lambda services: bool(services.redis.exists(services.keys.garbage()))),
    Job("orphans", 86_400, sweep_orphans),
    Job("dead-letters", 3600, lambda services: services.dead_letters.forget_expired()),
)
