"""The background job that applies new weights, or a new model, to every stored photo."""

import structlog

from streams.photos.queries import listing_sizes
from streams.runtime.stage import Job
from streams.services import Services
from streams.storage.redis import PAGE

log = structlog.get_logger(__name__)


def rerank(services: Services) -> None:
    """Index every photo again, then choose every listing's covers again."""
    ranking = services.models.ranking()
    for ids in services.photos.scan_ids():
        services.photos.rerank(ids)
    listings = [""]
    while listings := list(listing_sizes(services, listings[-1], PAGE)):
        services.covers.refresh(listings)
    services.models.change(lambda now: {"settled": True, "retired": ()} if now == ranking else {})
    log.info("ranked again", model=ranking.active.version)


JOBS = (Job("rerank", 1, rerank, due=lambda services: not services.models.ranking().settled),)
