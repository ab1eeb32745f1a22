"""`shutterline dead-letters`."""

from datetime import UTC, datetime

import click

from shutterline.cli.connect import connected
from shutterline.cli.options import json_option
from shutterline.output import note, print_json, print_table
from streams.events import DeadLetter
from streams.services import Services

ids_argument = click.argument("ids", nargs=-1, metavar="[ID]...")
all_option = click.option("--all", "every", is_flag=True, help="Every dead letter.")


@click.group()
def command() -> None:
    """List and replay events that could not be handled."""


@command.command("list")
@click.option("--limit", default=100, show_default=True, type=click.IntRange(1))
@json_option
def list_(limit: int, as_json: bool) -> None:
    """Show the dead letters with their reasons, newest first."""
    with connected() as services:
        letters, total = services.dead_letters.page(0, limit)
    if as_json:
        for letter in letters:
            print_json(letter.model_dump())
    elif letters:
        rows = [
            (x.id, f"{datetime.fromtimestamp(x.at, UTC):%Y-%m-%d %H:%M:%S}", x.stage, x.topic, x.photo, x.reason)
            for x in letters
        ]
        print_table(["ID", "When (UTC)", "Stage", "Topic", "Photo", "Reason"], rows)
    note(f"{len(letters)} of {total} dead letters." if total else "There are no dead letters.")


def _chosen(services: Services, ids: tuple[str, ...], every: bool) -> list[DeadLetter]:
    if every == bool(ids):
        raise click.UsageError("Give some IDs, or --all.")
    store = services.dead_letters
    return store.page(0, store.count() + 1)[0] if every else [store.get(letter) for letter in ids]


@command.command()
@ids_argument
@all_option
def replay(ids: tuple[str, ...], every: bool) -> None:
    """Put events back on their topics. One that fails again returns to the list."""
    with connected() as services:
        letters = [letter for letter in _chosen(services, ids, every) if letter.replayable or not every]
        for letter in letters:
            services.dead_letters.replay(letter)
    note(f"Replayed {len(letters)}.")


@command.command()
@ids_argument
@all_option
def discard(ids: tuple[str, ...], every: bool) -> None:
    """Take letters off the list without replaying them."""
    with connected() as services:
        letters = _chosen(services, ids, every)
        for letter in letters:
            services.dead_letters.discard(letter)
    note(f"Discarded {len(letters)}.")
