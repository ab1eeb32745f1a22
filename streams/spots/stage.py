"""The `spots` stage: ratings follow every change to a photo."""

import structlog

from streams.runtime.stage import Handler, Job, Stage
from streams.services import Services
from streams.spots import jobs
from streams.spots.store import stored_layout, update
from streams.topics import PHOTOS_CHANGED


def start(services: Services) -> Handler:
    layout, wanted = stored_layout(services)[0], services.config.spots
    if (layout.precision, layout.delta) != (wanted.precision, wanted.delta):
        structlog.get_logger().warning(
            "The stored ratings keep their own precision and delta until `shutterline spots rebuild` is run.",
            precision=layout.precision,
            delta=layout.delta,
        )
    return lambda events: update(services, [event.id for event in events])


STAGE = Stage(
    name="spots",
    inputs=(PHOTOS_CHANGED,),
    start=start,
    jobs=(
        Job("spots-refit", 2, jobs.refit, jobs.refit_is_due),
        Job("spots-replace", 10, jobs.replace_all, jobs.replace_is_due),
    ),
)
