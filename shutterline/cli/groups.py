"""`shutterline groups`: group files under canonical images, with no server."""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np

from models.bundle import load_bundle
from models.runtime import Model
from processors.scoring import score_photo
from processors.search.groups import find_groups
from shutterline.cli.options import json_option, model_option
from shutterline.cli.similar import html_option, readable, tile_of
from shutterline.offline.files import find_photos, judge_files
from shutterline.offline.sheets import Section, write_sheet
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
    rules = settings.search if tightness is None else settings.search.model_copy(update={"tightness": tightness})
    found, bundle = find_photos(paths), load_bundle(settings.model)

    files, scores = [], []
    vectors = np.empty((len(found), bundle.manifest.embedding_size), np.float32)
    for row, photo in enumerate(readable(judge_files(found, Model(bundle), settings.images))):
        vectors[row] = photo.judgement.vector
        files.append(photo.file)
        scores.append(score_photo(photo.judgement, photo.facts.width, photo.facts.height, settings.scoring).value)
    grouping = find_groups(vectors[: len(files)], np.array(scores), bundle.manifest.subject_similarity, rules)
    groups = [[files[row] for row in group] for group in grouping.groups()]
    several, loners = [group for group in groups if len(group) > 1], [group[0] for group in groups if len(group) == 1]
    tally = f"Photos: {len(files):,}. Groups: {len(several):,}. On their own: {len(loners):,}."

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
            print_table(
                ["Canonical", "Photos", "Others"], ((group[0], len(group), _others(group)) for group in several)
            )
        note(tally)
    if html:
        write_sheet(html, "Groups", sections(), f"{tally} Model {bundle.version}.")
        note(f"Wrote {html}")


def _others(group: list[str]) -> str:
    more = len(group) - 1 - LISTED
    return "\n".join(group[1 : 1 + LISTED] + ([f"and {more:,} more (--json and --html list all)"] if more > 0 else []))
