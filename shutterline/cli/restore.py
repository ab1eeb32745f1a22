"""`shutterline restore`."""

from contextlib import ExitStack
from pathlib import Path

import click

from shutterline.cli.connect import connected
from shutterline.output import note
from shutterline.settings import service_settings
from shutterline.stack.servers import local_kafka, local_redis
from shutterline.stack.state import claim, data_folder
from streams.storage.backup import restore


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--data", type=click.Path(file_okay=False), help="The folder of a local stack, which must be stopped.")
@click.option("--force", is_flag=True, help="Restore even if Kafka no longer has every event since the backup.")
def command(file: Path, data: str | None, force: bool) -> None:
    """Replace the state in Redis with a backup, and rewind the consumers to it.

    Stop the API and the workers first. When they start again, they replay what has happened since.
    """
    settings = service_settings()
    with ExitStack() as stack:
        local = {}
        if not (settings.kafka and settings.redis):
            stack.enter_context(claim(folder := data_folder(data)))
            for name, server in ("kafka", local_kafka), ("redis", local_redis):
                if not getattr(settings, name):
                    local[name] = stack.enter_context(server(folder / name))
        keys = restore(stack.enter_context(connected(checked=False, **local)), file, force=force)
    note(f"Restored {keys:,} keys. Start the service to catch up, and check `shutterline keys list`.")
