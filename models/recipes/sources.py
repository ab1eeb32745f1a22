"""The public photos behind the shipped bundles, and which views of them each network sees."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from models.recipes.views import DRAWN, seed_of
from models.training.spoil import SPOILERS
from processors.errors import InputError

BIQ = "biq2021"
HELD_OUT = "osie"  # Never trained on. Recipes are chosen by agreement with the teacher on it.
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")


@dataclass(frozen=True)
class Source:
    category: str | None = None
    """The label of all its photos, where they share one. The teacher labels the rest."""
    logo: bool = False
    parts: int = 0
    """Extra crops of each photo, for kinds that are scarce."""


SOURCES = {
    BIQ: Source(),
    HELD_OUT: Source(),
    "camera-class": Source("food"),
    "not-hot-dog": Source(),
    "dishes": Source("food"),
    "foodish": Source("food"),
    "drinks": Source("drink", parts=1),
    "opendrinks": Source("drink"),
    "facades": Source("outside", parts=1),
    "more-facades": Source("outside", parts=1),
    "interiors": Source("inside", parts=6),
    "houses": Source(),
    "indoor-outdoor": Source(parts=1),
    "menus": Source("menu", parts=1),
    "imagenet": Source(),
    "nips2017": Source(),
    "bsds500": Source(),
    "logos": Source("other", logo=True),
    "posters": Source("other", logo=True),
    DRAWN: Source("other", logo=True),
}


def source_of(name: str) -> str:
    return name.partition("/")[0]


def opinion_scores(corpus: Path, split: str = "Train") -> dict[str, float]:
    """BIQ2021's mean opinion scores, for the photos that are present."""
    with (corpus / BIQ / f"{split} (Images and MOS).csv").open(encoding="utf-8-sig") as file:
        scores = {f"{BIQ}/Images/{row['Image Name']}": float(row["MOS"]) for row in csv.DictReader(file)}
    return {name: score for name, score in scores.items() if (corpus / name).is_file()}


@cache
def ratings() -> dict[str, int]:
    """Model-labelled ratings from 1 to 9 of 612 photos. They choose prompts and calibrate; nothing trains on them."""
    with Path(__file__).with_name("ratings.csv").open(encoding="utf-8") as file:
        return {row["file"]: int(row["rating"]) for row in csv.DictReader(file)}


def files(corpus: Path) -> list[str]:
    """Every training photo. BIQ2021's test split is not among them."""
    if missing := [source for source in SOURCES if source != DRAWN and not (corpus / source).is_dir()]:
        raise InputError(f"{corpus} lacks the folders {', '.join(missing)}; see docs/training.md")
    names = [*opinion_scores(corpus), *(f"{DRAWN}/{number}" for number in range(400))]
    for source in SOURCES.keys() - {BIQ, DRAWN}:
        found = (corpus / source).rglob("*")
        names += [path.relative_to(corpus).as_posix() for path in found if path.suffix.lower() in SUFFIXES]
    return sorted(names, key=lambda name: (seed_of(name), name))


def spoiled(file: str) -> str:
    kinds = list(SPOILERS)
    return f"{file}#{kinds[seed_of(file) % len(kinds)]}"


def teacher_views(files: list[str]) -> list[str]:
    """The teacher is slow, so it sees a quarter of BIQ2021, whose scores are known anyway, and few altered copies."""
    views = [file for file in files if source_of(file) == BIQ][:2650]
    views += [file for file in files if source_of(file) == DRAWN][:80]
    photos = [file for file in files if source_of(file) not in (BIQ, DRAWN)]
    views += photos + [f"{file}#ground0" for file in photos if source_of(file) == "logos"][:120]
    return views + [spoiled(file) for file in photos if not SOURCES[source_of(file)].logo][:900]


def student_views(file: str) -> list[str]:
    source = source_of(file)
    if source == DRAWN:
        return [file]
    if source == "logos":
        return [file, *(f"{file}#ground{number}" for number in range(3))]
    return [file, f"{file}#twin", spoiled(file), *(f"{file}#part{number}" for number in range(SOURCES[source].parts))]


def validation(name: str) -> bool:
    """Whether a view is kept out of training, for choosing recipes and for calibration."""
    file = name.partition("#")[0]
    return source_of(file) == HELD_OUT or file in ratings() or seed_of(file) // 7 % 16 == 0
