"""`shutterline rank`: score files and pick covers, with no server."""

import os
import re
import tempfile
from collections.abc import Iterator
from itertools import islice, starmap
from pathlib import Path

import click

from models.bundle import load_bundle
from models.runtime import Model
from processors.covers.mixes import mix_names
from processors.errors import InputError
from processors.scoring import Score
from shutterline.cli.options import given, html_option, json_option, model_option
from shutterline.offline.files import Judged, find_photos, judge_files
from shutterline.offline.rank import Aspect, RankedFiles, json_lines
from shutterline.offline.sheets import Section, Tile, write_sheet
from shutterline.output import note, print_json, print_table
from shutterline.settings import load_settings
from shutterline.views import Standing


def _aspect(text: str) -> Aspect:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*[:x×/]\s*(\d+(?:\.\d+)?)\s*", text.lower())
    if not (match and float(match[2]) and 0.01 <= float(match[1]) / float(match[2]) <= 100):
        raise click.BadParameter("give a width and a height, such as 16:9, with neither over 100 times the other")
    return float(match[1]), float(match[2])


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
@model_option
@click.option("--business-type", metavar="TYPE", help="Such as restaurant or hotel. By default, the photos say.")
@click.option("--covers", "count", type=click.IntRange(1, 50), metavar="N", help="How many covers to pick (6).")
@click.option("--aspect", type=_aspect, metavar="W:H", help="Prefer covers that suit this shape, and give each crop.")
@click.option("--top", type=click.IntRange(0), default=50, metavar="N", help="How many photos the table lists (50).")
@html_option
@json_option
def command(
    paths: tuple[str, ...],
    model: str | None,
    business_type: str | None,
    count: int | None,
    aspect: Aspect | None,
    top: int,
    html: Path | None,
    as_json: bool,
) -> None:
    """Score the photos in files and folders, and pick covers among them."""
    settings = load_settings(model=model)
    rules = settings.covers.model_copy(update=given(count=count))
    if business_type and not any(mix_names(business_type, tuple(rules.mixes))):
        note(f"No mix is known for '{business_type}', so the photos decide what suits the listing.")
    files = find_photos(paths)
    bundle = load_bundle(settings.model)

    with tempfile.TemporaryFile() as spool:
        results = judge_files(files, Model(bundle), settings.images, thumbnails=html is not None)
        ranking = RankedFiles(results, spool, business_type, settings.scoring, rules, bundle.manifest, aspect)
        if html:
            folder = os.path.join(paths[0], "") if len(paths) == 1 and os.path.isdir(paths[0]) else ""
            summary = f"{_tally(ranking)} Model {bundle.version}."
            write_sheet(html, f"Covers of {folder or 'the files'}", _sections(ranking, folder), summary)
        if as_json:
            for line in json_lines(ranking):
                print_json(line)
        else:
            _print_tables(ranking, top)
    if html:
        note(f"Wrote {html}")
    if not ranking and not as_json:
        raise InputError("none of the files could be scored")


def _tally(ranking: RankedFiles) -> str:
    rejected = f", {len(ranking.refused):,} rejected" if ranking.refused else ""
    return f"{len(ranking):,} photo{'' if len(ranking) == 1 else 's'} scored{rejected}."


def _notes(score: Score, standing: Standing) -> list[str]:
    changes = (f"{adjustment.change:+.2f} {adjustment.reason}" for adjustment in score.adjustments)
    return [standing.no_cover_reason or f"Cover {standing.cover_rank}", *changes]


def _print_tables(ranking: RankedFiles, top: int) -> None:
    if chosen := ranking.chosen():
        rows = [(at.cover_rank, one.file, score.value, at.cover_reason, ranking.crop(one)) for one, score, at in chosen]
        columns = ["#", "File", "Score", "Why", "Crop"][: 5 if ranking.aspect else 4]
        print_table(columns, [row[: len(columns)] for row in rows], "Covers")
    if ranking and top:
        print_table(
            ["File", "Score", "Quality", "Shows", "Notes"],
            (
                (photo.file, score.value, photo.judgement.quality, photo.judgement.shows, "; ".join(_notes(score, at)))
                for photo, score, at in islice(ranking, top)
            ),
            "All photos" if len(ranking) <= top else f"The best {top} (--top, --json and --html give more)",
        )
    if ranking.refused:
        print_table(["File", "Reason"], ((refused.file, refused.reason) for refused in ranking.refused), "Rejected")
    note(_tally(ranking))


def _sections(ranking: RankedFiles, folder: str) -> Iterator[Section]:
    def tile(photo: Judged, score: Score, standing: Standing) -> Tile:
        about = f"{photo.judgement.shows} · {photo.facts.width} × {photo.facts.height}"
        lines = [about, *_notes(score, standing), *filter(None, [standing.cover_reason])]
        name = photo.file.removeprefix(folder)
        return Tile(photo.thumbnail, name, lines, f"{score.value:.2f}", bool(standing.cover_rank))

    yield Section("Chosen", [tile(ranking.cropped(photo), score, at) for photo, score, at in ranking.chosen()])
    yield Section("All photos", starmap(tile, ranking), "Best first. Covers are outlined.")
    if ranking.refused:
        yield Section("Rejected", table=[("File", "Reason"), *((one.file, one.reason) for one in ranking.refused)])
