"""`shutterline backup`."""

from pathlib import Path

import click

from shutterline.cli.connect import connected
from shutterline.output import note
from streams.storage.backup import back_up


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Save the state in Redis and the consumers' offsets to FILE, while the service runs.

    Photos' files are not in it: copy the blob store with your storage's own tools.
    """
    with connected() as services:
        note(f"Saved {back_up(services, file):,} keys to {file}.")
