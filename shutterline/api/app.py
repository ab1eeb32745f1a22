"""Assembles the HTTP application."""

import threading
import time
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPMethod
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from pydantic.warnings import UnsupportedFieldAttributeWarning
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from processors.errors import Denied
from shutterline import console
from shutterline.api import archive, covers, listings, operations, photos, pictures, problems, search, spots
from shutterline.api.access import Gate
from shutterline.api.bodies import BodyLimits
from shutterline.settings import Settings
from streams import metrics
from streams.pipeline import TOPICS
from streams.services import Services, waiting_out_outages
from streams.storage.failover import SERVERS_PATIENCE
from streams.storage.origin import Mismatch
from streams.topics import PHOTOS_EDITED, PHOTOS_UPLOADED

ROUTERS = (
    covers.router,
    photos.router,
    pictures.router,
    archive.router,
    listings.router,
    search.router,
    spots.router,
    operations.router,
)


class Observed:
    """Counts and times requests by route, and keeps browsers from guessing an answer's type."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 500

        async def noted(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            await self._app(scope, receive, noted)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            metrics.REQUESTS.labels(method, route, status).inc()
            metrics.REQUEST_SECONDS.labels(route).observe(time.perf_counter() - started)


def create_app(settings: Settings) -> FastAPI:
    """The application answers 503 until `prepare` has returned."""
    services = Services(settings)
    services.failover.patience = SERVERS_PATIENCE

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        services.close()

    app = FastAPI(
        title="Shutterline",
        version=version("shutterline"),
        summary="Cover photos, categories, photo spots and visual search from a stream of uploads.",
        lifespan=lifespan,
        docs_url=None,  # these pages load their scripts from another host
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.settings, app.state.services, app.state.gate = settings, services, Gate(settings, services)
    app.state.covers, app.state.pictures = covers.CoverAnswers(services), pictures.PictureAnswers(services)
    problems.install(app)
    app.add_middleware(BodyLimits, memory=settings.upload_memory, timeout=settings.client_timeout)
    app.add_middleware(GZipMiddleware, minimum_size=1400, compresslevel=4)
    app.add_middleware(Observed)
    # FastAPI silences this while it builds a body's validator, but records build theirs later.
    warnings.filterwarnings("ignore", "The 'alias' attribute with value", UnsupportedFieldAttributeWarning)
    for router in ROUTERS:
        app.include_router(router, responses=problems.documented())
    console.install(app)
    return app


def prepare(app: FastAPI, stopping: threading.Event) -> None:
    """Wait for the servers and set them up. A wrong setting raises. /readyz reports a `Mismatch` or a refusal."""
    for attempt in waiting_out_outages(stopping, Mismatch):
        with attempt:
            try:
                app.state.services.prepare(TOPICS)
                app.state.services.publisher.check()
                app.state.services.admin.check_rights(Write=[PHOTOS_UPLOADED, PHOTOS_EDITED], DescribeConfigs=TOPICS)
            except Exception as error:
                app.state.gate.refusal = str(error) if isinstance(error, Denied) else None
                raise
            app.state.gate.prepared.set()
