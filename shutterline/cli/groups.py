"""`shutterline groups`: group files under canonical images, with no server."""

from collections.abc import Iterator
from pathlib import Path

import click

from models.bundle import load_bundle
from models.runtime import Model
from shutterline.cli.options import given, html_option, json_option, model_option
from shutterline.offline.files import find_photos
from shutterline.offline.sheets import Section, write_sheet
from shutterline.offline.similar import group_files, tile_of
from shutterline.output import note, print_json, print_table
from shutterline.settings import load_settings

LISTED = 5


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
@model_option
@click.option("--tightness", type=click.FloatRange(-1, 1), help="Above 0, smaller and purer groups; below, broader.")
@html_option
@json_option
def command(
    paths: tuple[str, ...], model: str | None, tightness: float | None, html: Path | None, as_json: bool
) -> None:
    """Group the photos that show the same thing, each group under its most typical good photo.

    A photo like no other is a group of one.
    """
    settings = load_settings(model=model)
    rules = settings.search.model_copy(update=given(tightness=tightness))
    found, bundle = find_photos(paths), load_bundle(settings.model)
    groups = group_files(Model(bundle), found, settings.images, settings.scoring, rules)
    several, loners = [group for group in groups if len(group) > 1], [group[0] for group in groups if len(group) == 1]
    tally = f"Photos: {sum(map(len, groups)):,}. Groups: {len(several):,}. On their own: {len(loners):,}."

    def sections() -> Iterator[Section]:
        for number, group in enumerate(several, 1):
            tiles = (tile_of(file, settings.images, highlight=file == group[0]) for file in group)
            yield Section(f"Group {number}", tiles, f"{len(group):,} photos. The canonical image is outlined.")
        if loners:
            yield Section("On their own", (tile_of(file, settings.images) for file in loners))

    if as_json:
        for group in groups:
            print_json({"canonical": group[0], "members": group})
    else:
        if several:
            print_table(["Canonical", "Photos", "Others"], ((one[0], len(one), _others(one)) for one in several))
        note(tally)
    if html:
        write_sheet(html, "Groups", sections(), f"{tally} Model {bundle.version}.")
        note(f"Wrote {html}")


def _others(group: list[str]) -> str:
    more = len(group) - 1 - LISTED
    return "\n".join(group[1 : 1 + LISTED] + ([f"and {more:,} more (--json and --html list all)"] if more > 0 else []))
