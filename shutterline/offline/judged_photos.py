"""People's verdicts on photo files, as `evaluate` takes them."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from processors.errors import InputError
from processors.tables.reader import read_table
from processors.tables.values import parse_number
from shutterline.offline.files import find_photos
from shutterline.output import note

COLUMNS = {
    "file": ["filename", "path", "image_name", "image", "photo", "name"],
    "rating": ["mos", "score", "mean_rating", "stars", "label"],
}


def good_and_bad(good: Sequence[Path], bad: Sequence[Path]) -> dict[str, float]:
    liked, disliked = find_photos(good), find_photos(bad)
    if both := set(map(os.path.abspath, liked)) & set(map(os.path.abspath, disliked)):
        raise InputError(f"{min(both)} is among both the good and the bad photos")
    return dict.fromkeys(liked, 1.0) | dict.fromkeys(disliked, 0.0)


def read_ratings(path: Path, folder: Path | None = None) -> dict[str, float]:
    """Each file's mean rating, since a file may have a row for each rater."""
    ratings = defaultdict(list)
    folder = folder or path.parent
    for row in read_table(path, COLUMNS, required=list(COLUMNS)):
        if (rating := row.parse("rating", parse_number)) is None:
            note(f"Left out line {row.line}: it has no rating")
            continue
        if not (file := row.text("file")):
            raise InputError(f"line {row.line}: a rating with no file")
        ratings[str(folder / file.replace("\\", "/"))].append(rating)
    if not ratings:
        raise InputError(f"{path} holds no ratings")
    if not any(map(os.path.isfile, ratings)):
        raise InputError(f"none of the rated files exists, such as {next(iter(ratings))}; --photos names their folder")
    return {file: fmean(values) for file, values in ratings.items()}
