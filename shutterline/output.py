"""What commands print. Results go to standard output, all else to standard error."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(value: object) -> str:
    """A value as text that cannot steer the terminal."""
    if value is None:
        return ""
    return f"{value:.3f}" if isinstance(value, float) else _CONTROLS.sub("\ufffd", str(value))


def print_json(line: Mapping[str, Any]) -> None:
    click.echo(json.dumps(line))


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(name, overflow="fold") for name in columns),
        title=Text(printable(title), style="bold") if title else None,
        title_justify="left",
        box=box.SIMPLE_HEAD,
    )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 400
    console.print(table)


def progress() -> "Progress":
    """A progress bar on standard error, drawn only on a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


@contextmanager
def reporting() -> Iterator[Callable[[str, int, int], None]]:
    """Takes a step's title and how much of it is done. Off a terminal, it prints a line now and then."""
    shown, due = "", 0.0

    def report(title: str, done: int, total: int) -> None:
        nonlocal shown, due
        bar.update(task, description=title, completed=done, total=total)
        if bar.disable and (title != shown or time.monotonic() > due):
            shown, due = title, time.monotonic() + 10
            note(f"{title}: {done:,} of {total:,}")

    with progress() as bar:
        task = bar.add_task("Starting", total=None)
        yield report


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """The items, with a progress bar. `total` is needed for those that have no length."""
    with progress() as bar:
        yield from bar.track(items, total, description=description)


def track_rows(rows: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """`track` for a job of hours. Where there is no terminal, as in a log, it writes a line every ten seconds."""
    noted = time.monotonic()
    for done, row in enumerate(track(rows, description, total), 1):
        yield row
        if time.monotonic() - noted > 10 and not sys.stderr.isatty():
            noted = time.monotonic()
            note(f"{description}: {done:,} of {total:,} rows")
