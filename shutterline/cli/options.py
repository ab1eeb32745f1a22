"""Options that several commands take."""

from pathlib import Path
from typing import Any

import click

from processors.errors import InputError


class OutputFile(click.Path):
    """A file to write. Its folder is checked before the work begins."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, writable=True, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not Path(value).parent.is_dir():
            raise InputError(f"{Path(value).parent}: no such folder")
        return super().convert(value, param, ctx)


def given(**flags: Any) -> dict[str, Any]:
    """The flags that the user gave."""
    return {name: value for name, value in flags.items() if value is not None}


html_option = click.option("--html", type=OutputFile(), help="Write a contact sheet.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines instead of a table.")
model_option = click.option("--model", metavar="M", help="fast (the default), accurate, or a bundle's folder.")
