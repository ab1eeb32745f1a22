"""`shutterline similar`: visual search among files, with no server."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from models.bundle import load_bundle
from models.runtime import Model
from processors.search.regions import Box
from shutterline.cli.options import html_option, json_option, model_option
from shutterline.offline.files import find_photos
from shutterline.offline.sheets import Section, Tile, write_sheet
from shutterline.offline.similar import Embedded, FileMatch, embed_files, find_matches, tile_of
from shutterline.output import note, print_json, print_table
from shutterline.settings import load_settings


@click.command()
@click.argument("queries", metavar="QUERY...", nargs=-1, type=click.Path())
@click.option("--among", metavar="PATH", multiple=True, required=True, help="The photos to search. May be repeated.")
@click.option("--box", metavar="X,Y,W,H", help="Search for this part of the query, in pixels of the upright picture.")
@click.option("--scenes", is_flag=True, help="Also look in parts of each photo, for a small or off-centre object.")
@click.option("--text", "texts", metavar="WORDS", multiple=True, help="Search by words. Needs --model accurate.")
@click.option("-k", "--top", type=click.IntRange(1), default=10, metavar="N", help="Matches for each query (10).")
@model_option
@html_option
@json_option
def command(
    queries: tuple[str, ...],
    among: tuple[str, ...],
    box: str | None,
    scenes: bool,
    texts: tuple[str, ...],
    top: int,
    model: str | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Find the photos that look most like each QUERY, a picture or a folder of them.

    A query's own file is never among its matches.
    """
    if not (queries or texts):
        raise click.UsageError("Give a picture to search for, or --text.")
    settings, part = load_settings(model=model), None if box is None else Box.parse(box)
    query_files, files, limits = find_photos(queries) if queries else [], find_photos(among), settings.images
    network = Model(load_bundle(settings.model))

    worded = [Embedded(text, network.embed_text([text])) for text in texts]
    asked = embed_files(network, query_files, limits, box=part) if queries else []
    gallery = embed_files(network, files, limits, scenes=scenes, known=[] if part or scenes else asked)
    answers = list(zip(asked + worded, find_matches(asked + worded, gallery, top), strict=True))

    for query, matches in answers:
        if as_json:
            print_json({"query": query.file, "matches": list(map(_line, matches))})
        else:
            columns = ["File", "Similarity", "Region"][: 2 + scenes]
            print_table(columns, ((m.file, m.similarity, m.region)[: len(columns)] for m in matches), query.file)

    def tiles(query: Embedded, matches: list[FileMatch]) -> Iterator[Tile]:
        if query.file not in texts:
            yield tile_of(query.file, limits, part, "query", highlight=True)
        yield from (tile_of(match.file, limits, match.region, f"{match.similarity:.2f}") for match in matches)

    if html:
        sections = (Section(query.file, tiles(query, matches)) for query, matches in answers)
        write_sheet(html, "Similar photos", sections, f"Among {len(gallery):,}. Model {network.bundle.version}.")
        note(f"Wrote {html}")


def _line(match: FileMatch) -> dict[str, Any]:
    region = {"region": match.region.model_dump()} if match.region else {}
    return {"file": match.file, "similarity": match.similarity} | region
