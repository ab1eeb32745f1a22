"""The model card's figures for one bundle, through the same code that serves.

python -m benchmarks.judgement DATA [--model M] [--corpus CORPUS] [--sample N]
"""

import csv
import random
from collections.abc import Callable, Sequence
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageOps

from models.bundle import load_bundle
from models.evaluation.statistics import auc, estimate, rank_correlation, share
from models.recipes import gaze, sources
from models.recipes.cache import Array
from models.runtime import Model
from models.training.spoil import SPOILERS, resaved
from processors.attention import Attention, best_window
from processors.images.decode import decode
from processors.judgement import Judgement
from shutterline.offline.files import in_parallel

Change = Callable[[Image.Image], Image.Image]
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def _square(image: Image.Image) -> Image.Image:
    return ImageOps.fit(image, (min(image.size),) * 2, Image.Resampling.LANCZOS)


SAME_PHOTO: dict[str, Change] = {
    "mirrored": ImageOps.mirror,
    "saved again at quality 75": lambda image: resaved(image, 75),
    "cropped to a square": _square,
}


class Card:
    def __init__(self, model: Model, sample: int) -> None:
        self.model, self.size = model, sample

    def sample(self, files: Sequence[Path]) -> list[Path]:
        return random.Random(0).sample(sorted(files), min(self.size, len(files)))

    def judge(self, files: Sequence[Path], change: Change = lambda image: image) -> list[Judgement]:
        inputs = (self.model.bundle.prepare(change(decode(file.read_bytes()).image)) for file in files)
        return list(in_parallel(lambda one: self.model.judge([one])[0], inputs))

    def show_share(self, title: str, hits: Sequence[bool]) -> None:
        print(f"{title} ({len(hits)}): {estimate(share, np.array(hits), np.array(hits))}", flush=True)

    def listing_photos(self, data: Path) -> None:
        with (data / "categories" / "labels.csv").open() as file:
            labels = {data / "categories" / r["file"]: r["label"] for r in csv.DictReader(file) if r["split"] == "test"}
        judged = self.judge(list(labels))
        self.show_share(
            "Category of listing photos", [j.category == c for j, c in zip(judged, labels.values(), strict=True)]
        )
        pairs = zip(judged, labels.values(), strict=True)
        self.show_share("Inside or outside", [j.category == c for j, c in pairs if c in ("inside", "outside")])
        self.show_share("Listing photos taken for logos", [j.logo >= 0.5 for j in judged])

        files, rng = self.sample(list(labels)), np.random.default_rng(0)
        originals = dict(zip(labels, judged, strict=True))
        quality = np.array([originals[file].quality for file in files])
        for name, spoil in SPOILERS.items():
            copies = self.judge(files, lambda image, spoil=spoil: spoil(image, rng.random(), rng))
            self.show_share(f"Outranks its copy: {name}", list(quality > [j.quality for j in copies]))
        for name, change in SAME_PHOTO.items():
            copies = self.judge(files, change)
            moved = np.abs(quality - [j.quality for j in copies]).mean()
            cosines = [originals[file].vector @ copy.vector for file, copy in zip(files, copies, strict=True)]
            alike = np.mean(np.array(cosines) >= self.model.bundle.manifest.duplicate_similarity)
            print(f"When {name}, quality moves by {moved:.3f}, and {alike:.0%} count as near-duplicates", flush=True)

    def subjects(self, data: Path) -> None:
        with (data / "subjects" / "labels.csv").open() as file:
            rows = list(csv.DictReader(file))
        judged = self.judge([data / "subjects" / row["file"] for row in rows])
        vectors, groups = np.stack([j.vector for j in judged]), np.array([row["group"] for row in rows])
        nearest = (vectors @ vectors.T - 2 * np.eye(len(rows))).argmax(1)
        self.show_share("Recall at 1 of the same subject", list(groups[nearest] == groups))
        self.show_share("Subject photos taken for logos", [j.logo >= 0.5 for j in judged])

    def held_out(self, corpus: Path) -> None:
        def unseen(source: str) -> list[Judgement]:
            files = [file for file in (corpus / source).glob("*.*g") if sources.validation(f"{source}/{file.name}")]
            return self.judge(self.sample(files))

        self.show_share("Category of held-out food", [j.category == "food" for j in unseen("dishes")])
        self.show_share("Held-out logos caught", [j.logo >= 0.5 for j in unseen("logos")])
        self.show_share("OSIE photos taken for logos", [j.logo >= 0.5 for j in unseen(sources.OSIE)])
        for title, food in ("dishes", True), ("other photos", False):
            rated = {corpus / name: r for name, r in sources.ratings().items() if name.startswith("dishes/") == food}
            files = self.sample(list(rated))
            quality, truth = np.array([j.quality for j in self.judge(files)]), np.array([rated[f] for f in files])
            clear = (truth <= 3) | (truth >= 5)
            print(
                f"Model-labelled {title} ({len(files)}): rank correlation {estimate(rank_correlation, quality, truth)},"
            )
            print(
                f"  AUC of 5 or more against 3 or less {estimate(auc, quality[clear], truth[clear] >= 5)}", flush=True
            )

    def crops(self, title: str, looks: dict[Path, Array]) -> None:
        """The share of eye fixations, given as x and y from 0 to 1, that fall inside a crop."""
        files = self.sample(list(looks))
        maps = [Attention.unpack(str(judgement.attention)) for judgement in self.judge(files)]
        for name, frame in ("3:1", 3), ("9:16", 9 / 16):
            held = []
            for file, attention in zip(files, maps, strict=True):
                shape = np.divide(*Image.open(file).size)
                axis, length = int(frame > shape), min(frame / shape, shape / frame)
                chosen = best_window((attention.columns, attention.rows)[axis], length)[0]
                offsets = looks[file][:, axis, None] - np.r_[(1 - length) / 2, chosen, np.linspace(0, 1 - length, 101)]
                shares = ((offsets >= 0) & (offsets <= length)).mean(0)
                held.append((*shares[:2], shares.max()))
            centre, model, best = np.mean(held, 0)
            print(
                f"{title} ({len(files)}) at {name}: centre {centre:.3f}, model {model:.3f}, best {best:.3f}", flush=True
            )

    def attention(self, corpus: Path) -> None:
        looks = gaze.fixations(corpus, trained=False)
        for source in gaze.TRAINED:
            self.crops(source, {corpus / name: rows for name, rows in looks.items() if name.startswith(source)})

    def biq(self, corpus: Path) -> None:
        scores = {corpus / name: score for name, score in sources.opinion_scores(corpus, "Test").items()}
        files = self.sample(list(scores))
        technical, truth = np.array([j.technical for j in self.judge(files)]), np.array([scores[f] for f in files])
        for subset in "ss", "ss01", "ss02", "ss03":
            rows = np.array([file.name.startswith(subset) for file in files])
            figure = estimate(rank_correlation, technical[rows], truth[rows])
            print(f"Technical on BIQ2021's test split, {subset}* ({rows.sum()}): {figure}", flush=True)


@click.command(help=__doc__)
@click.argument("data", type=FOLDER)
@click.option("--model", default="fast")
@click.option("--corpus", type=FOLDER, help="The training photos, for the figures on their held-out part.")
@click.option("--sample", type=click.IntRange(30), default=2000, help="The most photos that one figure uses.")
def main(data: Path, model: str, corpus: Path | None, sample: int) -> None:
    card = Card(Model(load_bundle(model)), sample)
    print(card.model.bundle.version)
    card.listing_photos(data)
    card.subjects(data)
    if corpus:
        card.held_out(corpus)
        card.biq(corpus)
        if card.model.bundle.manifest.subjects:
            card.attention(corpus)


if __name__ == "__main__":
    main()
