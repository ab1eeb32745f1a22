"""The `webhooks` stage. It only queues calls, so nothing that the site does can hold up a consumer."""

from collections.abc import Sequence

from streams.events import WebhookCall
from streams.runtime.stage import Handler, Stage
from streams.services import Services
from streams.topics import COVERS_CHANGED, LISTINGS_DECIDED, PHOTOS_REFUSED, WEBHOOKS_REPLAYED
from streams.webhooks.jobs import JOB, NAME
from streams.webhooks.payloads import Posted, call_for


class WebhookHandler(Handler):
    def __init__(self, services: Services) -> None:
        self._store = services.webhooks

    def handle(self, events: Sequence[Posted | WebhookCall]) -> None:
        self._store.add([call_for(event) for event in events if not isinstance(event, WebhookCall)])
        self._store.add([event for event in events if isinstance(event, WebhookCall)], replayed=True)


STAGE = Stage(
    NAME,
    inputs=(COVERS_CHANGED, LISTINGS_DECIDED, PHOTOS_REFUSED, WEBHOOKS_REPLAYED),
    start=WebhookHandler,
    jobs=(JOB,),
    within=0.1,
    wanted=lambda config: config.webhook.on,
)
