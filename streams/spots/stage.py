"""The `spots` stage: ratings follow every change to a photo."""

from collections.abc import Sequence
from importlib import import_module

import structlog

from streams.events import PhotoChanged
from streams.runtime.stage import Handler, Stage
from streams.services import Services
from streams.spots.jobs import JOBS
from streams.topics import PHOTOS_CHANGED


class SpotHandler(Handler):
    def __init__(self, services: Services) -> None:
        import_module("scipy.spatial")  # now, or the first refit would hold up uploads for a third of a second
        self._spots = services.spots
        layout, wanted = self._spots.layout(), services.config.spots
        if (layout.precision, layout.delta) != (wanted.precision, wanted.delta):
            structlog.get_logger().warning(
                "The stored ratings keep their own precision and delta until `shutterline spots rebuild` is run.",
                precision=layout.precision,
                delta=layout.delta,
            )

    def handle(self, events: Sequence[PhotoChanged]) -> None:
        self._spots.follow([event.id for event in events])


def _place_again(services: Services) -> None:
    services.spots.set_ranked(b"")


STAGE = Stage("spots", inputs=(PHOTOS_CHANGED,), start=SpotHandler, jobs=JOBS, missed=_place_again)
