"""`shutterline rank`: score files and pick covers, with no server."""

import os
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click

from models.bundle import load_bundle
from models.runtime import Model
from processors.covers import Cover, choose_covers
from processors.errors import InputError
from processors.scoring import Score
from shutterline.cli.options import given, html_option, json_option, model_option
from shutterline.offline.files import Judged, find_photos, judge_files
from shutterline.offline.rank import RankedFiles, json_lines
from shutterline.offline.sheets import Section, Tile, write_sheet
from shutterline.output import note, print_json, print_table
from shutterline.settings import load_settings


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
@model_option
@click.option("--business-type", metavar="TYPE", help="restaurant, coffee_shop or bar: sets the mix of categories.")
@click.option("--covers", "count", type=click.IntRange(1, 50), metavar="N", help="How many covers to pick (6).")
@click.option("--top", type=click.IntRange(0), default=50, metavar="N", help="How many photos the table lists (50).")
@html_option
@json_option
def command(
    paths: tuple[str, ...],
    model: str | None,
    business_type: str | None,
    count: int | None,
    top: int,
    html: Path | None,
    as_json: bool,
) -> None:
    """Score the photos in files and folders, and pick covers among them."""
    settings = load_settings(model=model)
    rules = settings.covers.model_copy(update=given(count=count))
    if business_type and business_type != "default" and rules.mix_name(business_type) == "default":
        note(f"No mix is set for '{business_type}', so the default is used. Mixes: {', '.join(rules.mixes)}.")
    files = find_photos(paths)
    bundle = load_bundle(settings.model)

    with tempfile.TemporaryFile() as spool:
        results = judge_files(files, Model(bundle), settings.images, thumbnails=html is not None)
        ranking = RankedFiles(results, settings.scoring, spool)
        covers = choose_covers(ranking.candidates, business_type, rules, bundle.manifest.duplicate_similarity)
        if html:
            folder = os.path.join(paths[0], "") if len(paths) == 1 and os.path.isdir(paths[0]) else ""
            summary = f"{_tally(ranking)} Model {bundle.version}."
            write_sheet(html, f"Covers of {folder or 'the files'}", _sections(ranking, covers, folder), summary)
        if as_json:
            for line in json_lines(ranking, covers):
                print_json(line)
        else:
            _print_tables(ranking, covers, top)
    if html:
        note(f"Wrote {html}")
    if not ranking and not as_json:
        raise InputError("none of the files could be scored")


def _tally(ranking: RankedFiles) -> str:
    rejected = f", {len(ranking.refused):,} rejected" if ranking.refused else ""
    return f"{len(ranking):,} photo{'' if len(ranking) == 1 else 's'} scored{rejected}."


def _changes(score: Score) -> list[str]:
    return [f"{adjustment.change:+.2f} {adjustment.reason}" for adjustment in score.adjustments]


def _print_tables(ranking: RankedFiles, covers: list[Cover], top: int) -> None:
    if covers:
        rows = [(rank, cover.id, cover.score, cover.category, cover.reason) for rank, cover in enumerate(covers, 1)]
        print_table(["#", "File", "Score", "Category", "Why"], rows, "Covers")
    if ranking and top:
        print_table(
            ["File", "Score", "Quality", "Category", "Adjustments"],
            (
                (photo.file, score.value, photo.judgement.quality, photo.judgement.category, "; ".join(_changes(score)))
                for photo, score in islice(ranking, top)
            ),
            "All photos" if len(ranking) <= top else f"The best {top} (--top, --json and --html give more)",
        )
    if ranking.refused:
        print_table(["File", "Reason"], ((refused.file, refused.reason) for refused in ranking.refused), "Rejected")
    note(_tally(ranking))


def _sections(ranking: RankedFiles, covers: list[Cover], folder: str) -> Iterator[Section]:
    reasons = {cover.id: cover.reason for cover in covers}

    def tile(photo: Judged, score: Score, *more: str) -> Tile:
        about = f"{photo.judgement.category} · {photo.facts.width} × {photo.facts.height}"
        lines = [about, *more, *_changes(score)]
        return Tile(
            photo.thumbnail, photo.file.removeprefix(folder), lines, f"{score.value:.2f}", photo.file in reasons
        )

    tiles = {photo.file: tile(photo, score, reasons[photo.file]) for photo, score in ranking if photo.file in reasons}
    yield Section("Chosen", [tiles[cover.id] for cover in covers])
    yield Section("All photos", (tile(photo, score) for photo, score in ranking), "Best first. Covers are outlined.")
    if ranking.refused:
        yield Section("Rejected", table=[("File", "Reason"), *((one.file, one.reason) for one in ranking.refused)])
