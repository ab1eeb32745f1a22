"""`shutterline similar`: visual search among files, with no server."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click
import numpy as np
from PIL import ImageDraw

from models.bundle import load_bundle
from models.embed import embed, embed_scene
from models.runtime import Model
from processors.errors import InputError
from processors.images.decode import Rejected, decode
from processors.search.graph import Vectors
from processors.search.regions import Box, read_region, scene_box
from processors.settings import ImageLimits
from shutterline.cli.options import json_option, model_option
from shutterline.offline.files import Unreadable, find_photos, in_parallel, read_file
from shutterline.offline.sheets import Section, Tile, thumbnail, write_sheet
from shutterline.output import note, print_json, print_table, progress
from shutterline.settings import load_settings

Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Embedded:
    file: str
    vectors: Vectors
    """The whole picture, then a scene's crops."""
    size: tuple[int, int] = (0, 0)


@dataclass(frozen=True, slots=True)
class Match:
    file: str
    similarity: float
    region: Box | None


def _in_a_folder(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"{path.parent}: no such folder")
    return path


html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_in_a_folder,
    help="Write a contact sheet.",
)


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
    asked = _embed_files(network, query_files, limits, box=part) if queries else []
    known = {query.file: query for query in asked if not (part or scenes)}
    gallery = _embed_files(network, files, limits, scenes=scenes, known=known)
    answers = list(zip([*asked, *worded], _rank([*asked, *worded], gallery, top), strict=True))

    for query, matches in answers:
        if as_json:
            print_json({"query": query.file, "matches": list(map(_line, matches))})
        else:
            columns = ["File", "Similarity", "Region"][: 2 + scenes]
            print_table(columns, ((m.file, m.similarity, m.region)[: len(columns)] for m in matches), query.file)

    def tiles(query: Embedded, matches: list[Match]) -> Iterator[Tile]:
        if query.file not in texts:
            yield tile_of(query.file, limits, part, "query", highlight=True)
        yield from (tile_of(match.file, limits, match.region, f"{match.similarity:.2f}") for match in matches)

    if html:
        sections = (Section(query.file, tiles(query, matches)) for query, matches in answers)
        write_sheet(html, "Similar photos", sections, f"Among {len(gallery):,}. Model {network.bundle.version}.")
        note(f"Wrote {html}")


def readable(results: Iterable[Result | Unreadable]) -> Iterator[Result]:
    """Say which files are passed over, and fail if that is all of them."""
    some = False
    for result in results:
        if isinstance(result, Unreadable):
            note(f"Skipped {result.file}: {result.reason}")
        else:
            some = True
            yield result
    if not some:
        raise InputError("none of these files can be used")


def _embed_files(
    model: Model,
    files: Sequence[str],
    limits: ImageLimits,
    *,
    box: Box | None = None,
    scenes: bool = False,
    known: dict[str, Embedded] | None = None,
) -> list[Embedded]:
    def one(file: str) -> Embedded | Unreadable:
        if known and file in known:
            return known[file]
        try:
            data = read_file(file, limits)
            if not scenes:
                return Embedded(file, embed(model, [read_region(data, box, limits)]))
            picture = decode(data, limits)
        except InputError as error:
            return Unreadable(file, str(error))
        except MemoryError:
            return Unreadable(file, "there is not enough memory to decode it")
        vectors = np.vstack([embed(model, [picture.image]), embed_scene(model, picture.image)])
        return Embedded(file, vectors, (picture.width, picture.height))

    with progress() as bar:
        return list(readable(bar.track(in_parallel(one, files), len(files), description="Reading photos")))


def _rank(queries: Sequence[Embedded], gallery: Sequence[Embedded], top: int) -> Iterator[list[Match]]:
    vectors = np.concatenate([photo.vectors for photo in gallery])
    row_of = {os.path.realpath(photo.file): row for row, photo in enumerate(gallery)}
    for start in range(0, len(queries), 64):
        some = queries[start : start + 64]
        products = np.concatenate([query.vectors for query in some]) @ vectors.T
        for query, by_region in zip(some, products.reshape(len(some), len(gallery), -1), strict=True):
            best, own = by_region.max(axis=1), row_of.get(os.path.realpath(query.file))
            rows = np.argpartition(-best, min(top, len(best) - 1))[: top + 1].tolist()
            matches = []
            for row in sorted(set(rows) - {own}, key=lambda row: (-best[row], row))[:top]:
                photo = gallery[row]
                region = scene_box(int(by_region[row].argmax()), *photo.size) if len(photo.vectors) > 1 else None
                matches.append(Match(photo.file, round(min(float(best[row]), 1), 4), region))
            yield matches


def _line(match: Match) -> dict[str, Any]:
    region = {"region": match.region.model_dump()} if match.region else {}
    return {"file": match.file, "similarity": match.similarity} | region


def tile_of(file: str, limits: ImageLimits, box: Box | None = None, badge: str = "", highlight: bool = False) -> Tile:
    try:
        picture = decode(read_file(file, limits), limits)
    except Rejected as error:
        return Tile(None, file, [error.reason], badge, highlight)
    if box:
        scale = picture.image.width / picture.width
        corners = [scale * at for at in (box.x, box.y, box.x + box.width, box.y + box.height)]
        ImageDraw.Draw(picture.image).rectangle(corners, outline="#ffd400", width=max(picture.image.size) // 100 + 1)
    return Tile(thumbnail(picture.image), file, [f"Region {box}"] if box else [], badge, highlight)
