"""Rebuild the shipped bundles from the public photos that docs/training.md lists."""

import hashlib
import io
from functools import partial
from itertools import chain
from pathlib import Path

import click
import numpy as np
import torch

from models.bundle import MANIFEST, check_vacant, write_bundle
from models.evaluation.statistics import estimate, rank_correlation
from models.manifest import Logistic, Manifest
from models.recipes import prompts, sources, views
from models.recipes.calibration import calibrate_bundle
from models.recipes.frozen import cache_frozen
from models.recipes.opinions import Array, camera_labels, fit_heads
from models.recipes.steadying import saved_again, steady_scores
from models.recipes.student import Views, make_lessons, train_heads
from models.recipes.teacher import teacher_features, text_features
from models.recipes.whitening import fit_embedding
from models.training import accurate, network
from models.training.export import export_network
from models.training.siglip import REVISION
from processors.cores import usable_cores
from processors.errors import InputError
from processors.judgement import CATEGORIES
from processors.scoring import histogram_entropy

MIX = Logistic(technical=0.38, appeal=0.57, camera=0.05)


class Teaching:
    """What both bundles are made from."""

    def __init__(self, corpus: Path, work: Path) -> None:
        self.corpus, self.work = corpus, work
        self.files = sources.files(corpus)
        self.opinions, self.cameras = sources.opinion_scores(corpus), camera_labels(corpus)
        self.features = self.look(sources.teacher_views(self.files))
        texts = text_features(list(chain(*prompts.APPEAL, *prompts.CATEGORY.values())))
        self.weights = fit_heads(corpus, self.features, texts, self.opinions)
        self.heads = accurate.AccurateHeads(self.weights)

    def look(self, names: list[str]) -> dict[str, Array]:
        return teacher_features(names, partial(views.pixels, self.corpus), self.work / "teacher", usable_cores())

    @torch.no_grad()
    def scores(self, features: dict[str, Array]) -> dict[str, Array]:
        scores, _ = self.heads(torch.from_numpy(np.stack(list(features.values()))).float())
        return dict(zip(features, scores.numpy(), strict=True))


def build_accurate(teaching: Teaching, out: Path) -> None:
    scores = teaching.scores({name: row for name, row in teaching.features.items() if sources.validation(name)})
    entropy = {name: histogram_entropy(views.picture(teaching.corpus, name)) for name in scores}
    heads = io.BytesIO()
    np.savez(heads, allow_pickle=False, **teaching.weights)
    manifest = Manifest(
        name="accurate",
        description="SigLIP base with linear heads.",
        architecture="siglip",
        input_size=views.SIZE,
        fit="whole",
        labels=CATEGORIES,
        calibration=calibrate_bundle(MIX, scores, entropy, teaching.opinions, teaching.cameras),
        embedding_size=accurate.EMBEDDING,
        duplicate_similarity=0.95,
        subject_similarity=0.83,
        text_tower=True,
        weights=hashlib.sha256(REVISION.encode() + heads.getvalue()).hexdigest(),
    )
    out.mkdir(parents=True, exist_ok=True)
    (out / accurate.HEADS).write_bytes(heads.getvalue())
    (out / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")

    test = sources.opinion_scores(teaching.corpus, "Test")
    technical = np.array([row[0] for row in teaching.scores(teaching.look(list(test))).values()])
    truth = np.array(list(test.values()))
    for subset in "ss", "ss01", "ss02", "ss03":
        rows = np.array([f"/{subset}" in name for name in test])
        print(f"BIQ2021's test split, {subset}*: {estimate(rank_correlation, technical[rows], truth[rows])}")


def build_fast(teaching: Teaching, out: Path) -> None:
    cache_frozen(teaching.corpus, teaching.files, teaching.work / "frozen", usable_cores())
    seen = Views(teaching.work / "frozen")
    heads = train_heads(seen, make_lessons(teaching.files, teaching.features, teaching.heads, teaching.opinions))
    photos = [f for f in teaching.files if not sources.validation(f) and not sources.SOURCES[sources.source_of(f)].logo]
    steady_scores(heads, saved_again(heads, teaching.corpus, photos[:1200]))
    fit_embedding(heads, seen)
    held_out = [name for name in seen.names if sources.validation(name)]
    scores = dict(zip(held_out, seen.run(heads, held_out)[0], strict=True))
    entropy = dict(zip(seen.names, seen.entropy, strict=True))
    manifest = Manifest(
        name="fast",
        description="MobileNetV3-Large with heads distilled from SigLIP.",
        architecture="mobilenet",
        input_size=views.SIZE,
        fit="crop",
        labels=CATEGORIES,
        calibration=calibrate_bundle(MIX, scores, entropy, teaching.opinions, teaching.cameras),
        embedding_size=network.EMBEDDING,
        duplicate_similarity=0.72,
        subject_similarity=0.4,
    )
    write_bundle(out, export_network(network.Network(heads, pretrained=True), views.SIZE).SerializeToString(), manifest)


@click.command(help=__doc__)
@click.argument("bundle", type=click.Choice(["fast", "accurate"]))
@click.argument("corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--work", required=True, type=click.Path(path_type=Path), help="Keeps features (7 GB) between runs.")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder for the result.")
def main(bundle: str, corpus: Path, work: Path, out: Path) -> None:
    torch.set_num_threads(1)  # Each core takes its own photos, which is faster than sharing each one.
    try:
        check_vacant(out)
        (build_fast if bundle == "fast" else build_accurate)(Teaching(corpus, work), out)
    except InputError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
