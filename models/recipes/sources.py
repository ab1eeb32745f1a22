"""The public photos behind the shipped bundles, and which views of them each network sees.

A view is one training picture, named `FOLDER/FILE` or `FOLDER/FILE#VARIANT`.
"""

import csv
import zlib
from dataclasses import dataclass
from functools import cache
from math import nan
from pathlib import Path

from models.training.spoil import SPOILERS
from processors.errors import InputError
from processors.subjects import SUBJECTS

BIQ, CAMERAS, OSIE, SCENERY = "biq2021/Images", "camera-class", "osie", "scenery"
DRAWN = "drawn"  # A source with no files: posters drawn from their name.
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")

# Whether each kind of picture is a logo, and whether it has text laid over it. NaN is either.
KINDS = dict.fromkeys(("photo", "small", "paper"), (0.0, 0.0))
KINDS |= {"screen": (0, nan), "meme": (nan, 1), "poster": (1, 1), "logo": (1, nan)}


@dataclass(frozen=True)
class Source:
    """A row of sources.csv."""

    photos: int
    taught: int
    """How many of them the teacher sees. The rest are known only by `subjects`."""
    kind: str
    """A key of `KINDS`. Small photos are too blurred to teach quality."""
    parts: int
    """Extra crops of each photo, for what is scarce."""
    subjects: tuple[str, ...]
    """What nearly all its photos show, if that is known."""

    @property
    def photographs(self) -> bool:
        return self.kind in ("photo", "small")


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


SOURCES = {
    row["folder"]: Source(
        int(row["photos"]),
        int(row["taught"]),
        row["kind"],
        int(row["parts"]),
        (*filter(None, row["subjects"].split("|")),),
    )
    for row in read_rows(Path(__file__).with_name("sources.csv"))
}


def seed_of(name: str) -> int:
    return zlib.crc32(name.encode())


def file_of(name: str) -> str:
    return name.partition("#")[0]


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def source_of(name: str) -> Source:
    return SOURCES[folder_of(name)]


def stated(name: str) -> tuple[float, float]:
    """Whether a view is a logo, and whether it has text laid over it, by its source and variant."""
    return (nan, 1) if name.endswith("#caption") else KINDS[source_of(name).kind]


def expected(name: str) -> list[bool]:
    """For each subject, whether the view's source leads one to expect it."""
    known = source_of(name).subjects
    return [subject in known or not known for subject in SUBJECTS]


def opinion_scores(corpus: Path, split: str = "Train") -> dict[str, float]:
    """BIQ2021's mean opinion scores."""
    rows = read_rows((corpus / BIQ).with_name(f"{split} (Images and MOS).csv"))
    scores = {f"{BIQ}/{row['Image Name']}": float(row["MOS"]) for row in rows}
    return {name: score for name, score in scores.items() if (corpus / name).is_file()}


def camera_labels(corpus: Path) -> dict[str, bool]:
    """Whether a DSLR or a mirrorless camera took each photo of the training split."""
    rows = read_rows(corpus / CAMERAS / "labels.csv")
    return {f"{CAMERAS}/{row['file']}": row["camera_class"] != "phone" for row in rows if row["split"] == "train"}


@cache
def ratings() -> dict[str, int]:
    """Model-labelled ratings from 1 to 9 of 612 photos. They choose prompts and calibrate; nothing trains on them."""
    return {row["file"]: int(row["rating"]) for row in read_rows(Path(__file__).with_name("ratings.csv"))}


@cache
def people_labels() -> dict[str, int]:
    """Whether people are the point, model-labelled, for photos on which the teacher's prompts were unsure."""
    return {row["file"]: int(row["people"]) for row in read_rows(Path(__file__).with_name("people.csv"))}


def validation(name: str) -> bool:
    """Whether a view is kept for choosing recipes and for calibration. Fixations train only `attention`."""
    return folder_of(name) in (OSIE, SCENERY) or file_of(name) in ratings() or seed_of(file_of(name)) // 7 % 16 == 0


def files(corpus: Path) -> dict[str, bool]:
    """Every training photo, in a shuffled order, and whether the teacher sees it."""
    if missing := [folder for folder in (*SOURCES, "fonts") if folder != DRAWN and not (corpus / folder).is_dir()]:
        raise InputError(f"{corpus} lacks the folders {', '.join(missing)}; see docs/training.md")
    taught: dict[str, bool] = {}
    for folder, source in SOURCES.items():
        if folder == DRAWN:
            names = [f"{DRAWN}/{number}" for number in range(source.photos)]
        elif folder == BIQ:
            names = list(opinion_scores(corpus))
        else:
            names = [f"{folder}/{path.name}" for path in (corpus / folder).iterdir() if path.suffix.lower() in SUFFIXES]
        taught |= {name: at < source.taught for at, name in enumerate(sorted(names, key=seed_of))}
    return {name: taught[name] for name in sorted(taught, key=lambda name: seed_of(name + "order"))}


def _chance(file: str, variant: str) -> float:
    return seed_of(variant + file[::-1]) % 1000 / 1000


def spoiled(file: str) -> str:
    return f"{file}#{list(SPOILERS)[seed_of(file) % len(SPOILERS)]}"


def student_views(file: str, taught: bool) -> list[str]:
    source, biq = source_of(file), folder_of(file) == BIQ
    scored = source.kind == "photo" and (taught or biq)
    shown = taught or not biq
    shares = {
        "twin": scored * (1 if taught else 0.15),
        spoiled(file).partition("#")[2]: scored * (0.8 if taught else 0.15),
        "small": shown * (source.kind != "small") * 0.6,
        "caption": shown * {"photo": 0.45, "small": 0.1}.get(source.kind, 0),
        **{f"part{number}": 1 for number in range(source.parts)},
        **{f"ground{number}": folder_of(file) == "logos" for number in range(3)},
    }
    return [file, *(f"{file}#{variant}" for variant, share in shares.items() if _chance(file, variant) < share)]


def teacher_views(photos: dict[str, bool]) -> list[str]:
    """The teacher is slow, so it sees few of the altered copies. Spoiled dishes matter most."""

    def shown(file: str, variant: str) -> bool:
        spoils = 0.3 if source_of(file).subjects == ("food",) else 0.07
        shares = {"": 1, "twin": 0.16, "caption": 0.1, "ground0": 0.6, "small": 0.03} | dict.fromkeys(SPOILERS, spoils)
        return _chance(file, variant) < shares.get(variant, 0)

    names = (name for file, taught in photos.items() if taught for name in student_views(file, taught))
    return [name for name in names if shown(*name.partition("#")[::2])]
