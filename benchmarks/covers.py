"""How many covers do not belong, on made-up listings of real photos and intruders.

python -m benchmarks.covers FOLDER [--model M] [--html FILE]

FOLDER has `restaurant/` and `hotel/`, whose photos belong, and a subfolder for each kind of intruder.
"""

import io
import random
from collections import Counter
from pathlib import Path

import click

from models.bundle import load_bundle
from models.runtime import Model
from processors.covers.candidates import Candidate
from processors.covers.rules import Rules
from processors.scoring import score_photo
from processors.settings import CoverSettings, ImageLimits, ScoringSettings
from shutterline.offline.files import Judged, find_photos, judge_files
from shutterline.offline.rank import RankedFiles
from shutterline.offline.sheets import Section, Tile, write_sheet

TYPES = ("restaurant", "hotel")
LISTINGS, REAL, INTRUDERS = 200, 16, 7
SCORING, COVERS = ScoringSettings(), CoverSettings()


def kind(file: str) -> str:
    return Path(file).parent.name


def eligibility(photos: dict[str, list[Judged]], model: Model) -> None:
    rules = {name: Rules(name, {}, COVERS, model.bundle.manifest) for name in TYPES}
    for name, judged in photos.items():
        scored = ((one, score_photo(one.judgement, one.facts.width, one.facts.height, SCORING)) for one in judged)
        candidates = [Candidate(one.file, one.judgement, score, "") for one, score in scored]
        types = [name] if name in TYPES else TYPES
        objections = Counter(rules[at].objection(one) for one in candidates for at in types)
        print(f"{name} ({len(judged)}): {objections.pop(None, 0) / len(types) / len(judged):.1%} can be covers")
        for reason, count in objections.most_common(5 if name in TYPES else 0):
            print(f"    {count} × {reason}")


def listings(photos: dict[str, list[Judged]], model: Model, typed: bool) -> list[Section]:
    dice, kinds = random.Random(0), sorted(photos.keys() - set(TYPES))
    covers, leads, sections = Counter[str](), Counter[str](), []
    for number in range(LISTINGS):
        name = TYPES[number % len(TYPES)]
        intruders = (dice.choice(photos[kinds[(number + at) % len(kinds)]]) for at in range(INTRUDERS))
        listing = {one.file: one for one in (*dice.sample(photos[name], REAL), *intruders)}
        business_type = name if typed else None
        chosen = RankedFiles(
            listing.values(), io.BytesIO(), business_type, SCORING, COVERS, model.bundle.manifest
        ).covers
        covers.update(kind(cover.id) for cover in chosen)
        leads.update(kind(cover.id) for cover in chosen[:1])
        tiles = [Tile(listing[c.id].thumbnail, kind(c.id), [c.reason], f"{c.score:.2f}") for c in chosen]
        sections.append(Section(f"A {name}" + ("" if typed else " with no type"), tiles))
    wrong = {name: covers[name] for name in kinds if covers[name]}
    print(
        f"{LISTINGS} listings {'with' if typed else 'without'} a type: {sum(wrong.values()) / covers.total():.1%} of "
        f"{covers.total()} covers do not belong {wrong}, and {sum(leads[name] for name in kinds)} leads"
    )
    return sections[:10]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False))
@click.option("--model", "bundle", default="fast")
@click.option("--html", type=click.Path(path_type=Path), help="Write the covers of the first listings to this file.")
def main(folder: str, bundle: str, html: Path | None) -> None:
    model = Model(load_bundle(bundle))
    photos: dict[str, list[Judged]] = {}
    for one in judge_files(find_photos([folder]), model, ImageLimits(), thumbnails=html is not None):
        if isinstance(one, Judged):
            photos.setdefault(kind(one.file), []).append(one)
    eligibility(photos, model)
    sections = [section for typed in (True, False) for section in listings(photos, model, typed)]
    if html:
        write_sheet(html, "Covers", sections, f"Model {model.bundle.version}.")


if __name__ == "__main__":
    main()
