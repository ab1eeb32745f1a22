"""Routes for operators: health, metrics, the overview and dead letters."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

from cachetools import TTLCache, cached
from fastapi import APIRouter, Path, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from processors.errors import NotFound, Unavailable
from processors.record import Record
from shutterline.api.access import Admin, Reader, Service
from shutterline.api.photos import Limit, Offset
from shutterline.service import status
from streams import metrics
from streams.events import DeadLetter
from streams.pipeline import STAGES
from streams.runtime import dead_letters
from streams.services import OUTAGES, Services

router = APIRouter(tags=["operations"])

LetterId = Annotated[str, Path(max_length=64)]


class Health(Record):
    status: str = "ok"


class DeadLetterPage(Record):
    dead_letters: list[DeadLetter]
    total: int


# These routes need no key, so however often they are called, the servers are asked once a second.
@cached(TTLCache[object, dict[str, str | None]](maxsize=8, ttl=1), condition=threading.Condition())
def _faults(services: Services) -> dict[str, str | None]:
    return status.dependency_faults(services)


@cached(TTLCache[object, bytes](maxsize=8, ttl=1), condition=threading.Condition())
def _state_metrics(services: Services) -> bytes:
    return generate_latest(_State(services))


def _gauge(name: str, meaning: str, label: str, values: dict[str, int]) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


class _State(Collector):
    """What Redis and Kafka say, which stays visible when every worker is dead."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def collect(self) -> Iterator[Metric]:
        services = self._services
        up = {name: int(fault is None) for name, fault in _faults(services).items()}
        yield _gauge(metrics.DEPENDENCY_UP, "1 if it would accept an upload", "dependency", up)
        if up["kafka"] and (lag := status.backlog(services)):
            yield _gauge(metrics.LAG, "Events that a stage has not committed", "stage", lag)
        if not up["redis"]:
            return
        with suppress(*OUTAGES):
            yield _gauge(metrics.STORED, "Photos in the state", "status", status.photo_totals(services))
            waiting = dead_letters.count_letters(services)
            yield GaugeMetricFamily(metrics.DEAD_LETTERS_WAITING, "Dead letters not yet replayed", value=waiting)
            for stage in STAGES.values():
                yield from stage.gauges(services) if stage.gauges else ()


@router.get("/healthz")
async def healthz() -> Health:
    """The process answers. Needs no key."""
    return Health()


@router.get("/readyz")
def readyz(request: Request, services: Service) -> Health:
    """An upload would be accepted. Needs no key."""
    if down := [name for name, fault in _faults(services).items() if fault]:
        raise Unavailable(f"Waiting for: {', '.join(down)}. `shutterline doctor` says why.")
    if not request.app.state.gate.prepared.is_set():
        raise Unavailable("Starting.")
    return Health()


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def prometheus_metrics(services: Service) -> Response:
    """Counts and timings for Prometheus, with nothing about any one photo, listing or user. Needs no key."""
    return Response(generate_latest(REGISTRY) + _state_metrics(services), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/overview")
def get_overview(services: Service, _: Reader) -> status.Overview:
    """Throughput, delay, backlog, failures and the latest photos."""
    return status.overview(services)


@router.get("/v1/dead-letters")
def list_dead_letters(services: Service, _: Admin, offset: Offset = 0, limit: Limit = 50) -> DeadLetterPage:
    """Events that could not be handled, newest first."""
    letters = dead_letters.list_letters(services, offset, limit)
    return DeadLetterPage(dead_letters=letters, total=dead_letters.count_letters(services))


def find_letter(services: Services, letter: str) -> DeadLetter:
    if found := dead_letters.load_letters(services, [letter]):
        return found[0]
    raise NotFound("No dead letter has this ID.")


@router.post("/v1/dead-letters/{id}/replay", status_code=202)
def replay_dead_letter(id: LetterId, services: Service, _: Admin) -> Health:
    """Put the event back on its topic. If it fails again, its letter returns."""
    dead_letters.replay(services, find_letter(services, id))
    return Health()


@router.delete("/v1/dead-letters/{id}")
def discard_dead_letter(id: LetterId, services: Service, _: Admin) -> Health:
    dead_letters.discard(services, find_letter(services, id).id)
    return Health()
