"""`shutterline restore`."""

from pathlib import Path

import click

from shutterline.cli.connect import connected
from shutterline.output import note
from shutterline.stack.stopped import stopped_stack
from streams.storage.backup import restore


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--data", type=click.Path(file_okay=False), help="The folder of a local stack, which must be stopped.")
@click.option("--force", is_flag=True, help="Restore even if Kafka no longer has every event since the backup.")
def command(file: Path, data: str | None, force: bool) -> None:
    """Replace the state in Redis with a backup, and rewind the consumers to it.

    Stop the API and the workers first. When they start again, they replay what has happened since.
    """
    with stopped_stack(data) as flags, connected(checked=False, **flags) as services:
        keys = restore(services, file, force=force)
    note(f"Restored {keys:,} keys. Start the service to catch up, and check `shutterline keys list`.")
