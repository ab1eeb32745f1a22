"""`shutterline dead-letters`."""

from datetime import UTC, datetime

import click

from processors.errors import InputError
from shutterline.cli.connect import connected
from shutterline.cli.options import json_option
from shutterline.output import note, print_json, print_table
from streams.events import DeadLetter
from streams.runtime import dead_letters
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
        letters, total = dead_letters.list_letters(services, 0, limit), dead_letters.count_letters(services)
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
    if every:
        letters = dead_letters.list_letters(services, 0, dead_letters.count_letters(services) + 1)
    else:
        letters = dead_letters.load_letters(services, ids)
    if unknown := set(ids) - {letter.id for letter in letters}:
        raise InputError(f"No dead letter has the ID {', '.join(sorted(unknown))}.")
    return letters


@command.command()
@ids_argument
@all_option
def replay(ids: tuple[str, ...], every: bool) -> None:
    """Put events back on their topics. One that fails again returns to the list."""
    with connected() as services:
        letters = [letter for letter in _chosen(services, ids, every) if not (every and letter.truncated)]
        for letter in letters:
            dead_letters.replay(services, letter)
    note(f"Replayed {len(letters)}.")


@command.command()
@ids_argument
@all_option
def discard(ids: tuple[str, ...], every: bool) -> None:
    """Take letters off the list without replaying them."""
    with connected() as services:
        letters = _chosen(services, ids, every)
        for letter in letters:
            dead_letters.discard(services, letter.id)
    note(f"Discarded {len(letters)}.")
