"""`shutterline worker`."""

import signal
from typing import Any

import click

from processors.errors import InputError
from shutterline.cli.connect import server_options
from shutterline.cli.options import model_option
from streams.pipeline import STAGES, running


@click.command()
@click.argument("stages", nargs=-1, type=click.Choice(list(STAGES)))
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve /metrics, /healthz and /readyz here.")
@click.option("--metrics-host", default="127.0.0.1", show_default=True, help="The address to serve them on.")
@click.option("--for-up", is_flag=True, hidden=True, help="Apply its `scoring` and `covers`, as a local stack does.")
@server_options
@click.option("--triton", help="Triton's gRPC address. Without it the model runs in this process.")
@model_option
def command(stages: tuple[str, ...], metrics_port: int | None, metrics_host: str, for_up: bool, **flags: Any) -> None:
    """Run stages of the pipeline: all of them, unless some are named.

    SIGTERM and Ctrl-C finish and commit the work in hand.
    """
    from shutterline.settings import service_settings
    from streams.logs import configure_logs
    from streams.runtime.watchdog import exiting_if_hung
    from streams.runtime.worker import Worker
    from streams.services import Services

    settings = service_settings(**flags)
    configure_logs(settings.log_level)
    if "webhooks" in stages and not settings.webhook.on:
        raise InputError("Webhooks are off. Set SHUTTERLINE_WEBHOOK__URL and SHUTTERLINE_WEBHOOK__SECRET.")
    worker = Worker(Services(settings), [STAGES[name] for name in running(settings) if name in stages or not stages])
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, lambda *_: worker.stopping.set())
    if metrics_port:
        worker.serve_status(metrics_host, metrics_port)
    with exiting_if_hung(lambda: worker.live):
        worker.run(apply_settings=for_up)
