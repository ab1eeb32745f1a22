"""`shutterline serve`."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click

from shutterline.cli.connect import server_options
from shutterline.cli.options import model_option


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8080, show_default=True, type=click.IntRange(1, 65535))
@server_options
@model_option
def command(host: str, port: int, **flags: Any) -> None:
    """Run the HTTP API and the console."""
    import uvicorn

    from shutterline.api.app import create_app, prepare
    from shutterline.settings import service_settings
    from streams.logs import configure_logs

    settings = service_settings(**flags)
    configure_logs(settings.log_level)
    app = create_app(settings)
    # No access log: an upload's query may hold a position.
    config = uvicorn.Config(
        app, host, port, log_config=None, access_log=False, server_header=False, ws="none", timeout_graceful_shutdown=20
    )
    server, stopping = uvicorn.Server(config), threading.Event()

    def prepare_or_stop() -> None:
        try:
            prepare(app, stopping)
        except Exception:
            server.should_exit = True
            raise
        gc.freeze()

    with ThreadPoolExecutor(1) as background:
        prepared = background.submit(prepare_or_stop)
        try:
            server.run()
        finally:
            stopping.set()
    prepared.result()
