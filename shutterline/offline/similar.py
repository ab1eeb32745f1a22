"""Visual search among files: the nearest matches to a query, and groups of photos of one subject."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import ImageDraw

from models.embed import embed, embed_scene
from models.runtime import Model
from processors.images.decode import Rejected, decode
from processors.scoring import score_photo
from processors.search.graph import Vectors
from processors.search.groups import find_groups
from processors.search.rank import best_matches
from processors.search.regions import Box, read_region, scene_box
from processors.settings import ImageLimits, ScoringSettings, SearchSettings
from shutterline.offline.files import (
    attempt,
    judge_files,
    map_files,
    read_file,
    readable,
)
from shutterline.offline.sheets import Tile, thumbnail


@dataclass(frozen=True, slots=True)
class Embedded:
    file: str
    vectors: Vectors
    """The whole picture, then a scene's crops."""
    size: tuple[int, int] = (0, 0)


@dataclass(frozen=True, slots=True)
class FileMatch:
    file: str
    similarity: float
    region: Box | None


def embed_files(
    model: Model,
    files: Sequence[str],
    limits: ImageLimits,
    box: Box | None = None,
    scenes: bool = False,
    known: Iterable[Embedded] = (),
) -> list[Embedded]:
    """Embed each usable file: only the `box` if there is one, or its crops too for `scenes`. `known` are reused."""
    done = {photo.file: photo for photo in known}

    def one(file: str) -> Embedded:
        data = read_file(file, limits)
        if not scenes:
            return Embedded(file, embed(model, [read_region(data, box, limits)]))
        picture = decode(data, limits)
        vectors = np.vstack([embed(model, [picture.image]), embed_scene(model, picture.image)])
        return Embedded(file, vectors, (picture.width, picture.height))

    return list(readable(map_files(lambda file: done.get(file) or attempt(one, file), files)))


def find_matches(queries: Sequence[Embedded], gallery: Sequence[Embedded], top: int) -> list[list[FileMatch]]:
    """Each query's matches, best first. Its own file is never among them."""

    def match(row: int, region: int, cosine: float) -> FileMatch:
        photo = gallery[row]
        box = scene_box(region, *photo.size) if len(photo.vectors) > 1 else None
        return FileMatch(photo.file, round(min(cosine, 1), 4), box)

    row_of = {os.path.realpath(photo.file): row for row, photo in enumerate(gallery)}
    own = [row_of.get(os.path.realpath(query.file)) for query in queries]
    asked, vectors = np.concatenate([query.vectors for query in queries]), np.stack([one.vectors for one in gallery])
    return [[match(*one) for one in found] for found in best_matches(asked, vectors, own, top)]


def group_files(
    model: Model, found: Sequence[str], limits: ImageLimits, scoring: ScoringSettings, search: SearchSettings
) -> list[list[str]]:
    """The usable files in groups, largest first. Each group starts with its canonical image."""
    files, scores, manifest = [], [], model.bundle.manifest
    vectors = np.empty((len(found), manifest.embedding_size), np.float32)
    for row, photo in enumerate(readable(judge_files(found, model, limits))):
        vectors[row] = photo.judgement.vector
        files.append(photo.file)
        scores.append(score_photo(photo.judgement, photo.facts.width, photo.facts.height, scoring).value)
    grouping = find_groups(vectors[: len(files)], np.array(scores), manifest.subject_similarity, search)
    return [[files[row] for row in group] for group in grouping.groups()]


def tile_of(file: str, limits: ImageLimits, box: Box | None = None, badge: str = "", highlight: bool = False) -> Tile:
    """A file's tile for a contact sheet, with the box outlined."""
    try:
        picture = decode(read_file(file, limits), limits)
    except Rejected as error:
        return Tile(None, file, [error.reason], badge, highlight)
    if box:
        scale = picture.image.width / picture.width
        corners = [scale * at for at in (box.x, box.y, box.x + box.width, box.y + box.height)]
        ImageDraw.Draw(picture.image).rectangle(corners, outline="#ffd400", width=max(picture.image.size) // 100 + 1)
    return Tile(thumbnail(picture.image), file, [f"Region {box}"] if box else [], badge, highlight)
