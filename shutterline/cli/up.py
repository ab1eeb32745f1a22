"""`shutterline up`."""

import os
import shlex
import time
from contextlib import suppress

import click

from shutterline.output import note
from shutterline.stack.state import data_folder


@click.command("up")
@click.option(
    "--data",
    type=click.Path(file_okay=False),
    metavar="DIR",
    help="Where photos and state are kept. By default, SHUTTERLINE_DATA or your user's data folder.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 takes a free port.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address that the API listens on.")
def command(data: str | None, port: int, host: str) -> None:
    """Run Kafka, Redis, the API and the workers on this machine, until Ctrl-C.

    Kafka and Redis are downloaded once and run on loopback, unless SHUTTERLINE_KAFKA or SHUTTERLINE_REDIS points to
    your own.
    """
    from shutterline.stack.supervisor import Stack

    stack = Stack(data, host=host, port=port)
    own_key = "SHUTTERLINE_API_KEY" in stack.settings
    note(f"Starting, with data in {stack.folder}")
    with suppress(KeyboardInterrupt), stack:
        click.echo(f"Shutterline is ready at {stack.url}")
        click.echo(f"Admin key: {'the one in your settings' if own_key else stack.api_key}")
        note(f"Upload photos with: {_finding(stack.folder)}shutterline upload FOLDER\nCtrl-C stops it.")
        try:
            while True:
                time.sleep(3600)
        finally:
            with suppress(OSError):  # the terminal may be gone
                note("Stopping.")


def _finding(folder: os.PathLike[str]) -> str:
    """What another command needs in front of it to find a stack in this folder."""
    return "" if folder == data_folder() else f"SHUTTERLINE_DATA={shlex.quote(str(folder))} "
