"""A worker process: a consumer for each of its stages, their background jobs, and a port for metrics and health."""

import gc
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

import structlog
from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from streams import metrics
from streams.covers.jobs import IGNORED_SETTINGS
from streams.covers.ranking import apply
from streams.pipeline import TOPICS
from streams.runtime import jobs, retention
from streams.runtime.consumer import Consumer
from streams.runtime.runner import Runner
from streams.runtime.stage import Stage
from streams.services import Services, waiting_out_outages
from streams.storage.failover import SERVERS_PATIENCE
from streams.storage.migration import migrate
from streams.topics import DEAD_LETTERS

log = structlog.get_logger(__name__)


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_: Any) -> None:
        """Probes and scrapes are not worth a line each."""


class Worker:
    def __init__(self, services: Services, stages: Sequence[Stage]) -> None:
        self._services, self._stages = services, stages
        self._consumers: list[Consumer] = []
        self.stopping = threading.Event()
        services.failover.patience = SERVERS_PATIENCE

    @property
    def live(self) -> bool:
        return all(consumer.live for consumer in self._consumers)

    @property
    def ready(self) -> bool:
        return len(self._consumers) == len(self._stages) and all(consumer.joined for consumer in self._consumers)

    def serve_status(self, host: str, port: int) -> None:
        """/metrics, /healthz (it makes progress, or waits for a server) and /readyz (every stage has joined)."""
        metrics_app = make_wsgi_app()

        def app(environ: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
            good = {"/healthz": self.live, "/readyz": self.ready}.get(environ["PATH_INFO"])
            if good is None:
                return list(metrics_app(environ, respond))
            respond("200 OK" if good else "503 Service Unavailable", [("Content-Type", "text/plain")])
            return [b"ok\n" if good else b"no\n"]

        server = make_server(host, port, app, ThreadingWSGIServer, _Quiet)
        threading.Thread(target=server.serve_forever, args=(60,), name="status", daemon=True).start()

    def run(self, *, apply_settings: bool = False) -> None:
        """Returns once `stopping` is set and the batches in hand are finished and committed."""
        services = self._services
        with closing(services):
            for attempt in waiting_out_outages(self.stopping):
                with attempt:
                    services.check_durable(patient=True)
                    migrate(services)
                    services.prepare(TOPICS)
                    services.admin.check_rights(
                        Read=[topic for stage in self._stages for topic in stage.inputs],
                        Write=[DEAD_LETTERS, *(topic for stage in self._stages for topic in stage.outputs)],
                    )
                    if apply_settings:
                        apply(services, "up")
                    for stage in self._stages[len(self._consumers) :]:
                        self._add(Consumer(Runner(services, stage, self.stopping)), stage)
            if self.stopping.is_set():
                return
            log.info("started", stages=[s.name for s in self._stages], model=services.models.ranking().active.version)
            gc.freeze()  # so that no collection walks the libraries and the models again
            threads = [
                threading.Thread(target=consumer.run, name=stage.name, daemon=True)
                for stage, consumer in zip(self._stages, self._consumers, strict=True)
            ]
            for thread in threads:
                thread.start()
            services.failover.keep_marking(self.stopping)
            threads.append(jobs.start(services, "retention", retention.JOB, self.stopping))
            threads.append(jobs.start(services, "covers", IGNORED_SETTINGS, self.stopping))
            threads += [jobs.start(services, s.name, job, self.stopping) for s in self._stages for job in s.jobs]
            for thread in threads:
                thread.join()
            # So that the next start replays nothing. It is not worth waiting for a server that is down.
            (last := threading.Thread(target=partial(services.failover.try_marking, now=True), daemon=True)).start()
            last.join(1)
        log.info("stopped")

    def _add(self, consumer: Consumer, stage: Stage) -> None:
        self._consumers.append(consumer)
        metrics.STAGE_LIVE.labels(stage.name).set_function(lambda: consumer.live)
