"""Rebuild the shipped bundles from the public photos that docs/training.md lists."""

import hashlib
import io
from collections.abc import Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

from models.bundle import MANIFEST, Bundle, check_vacant, load_bundle, write_bundle
from models.manifest import FORMAT, Logistic, Manifest
from models.recipes import gaze, prompts, sources, student, views
from models.recipes.cache import Array
from models.recipes.calibration import calibrate_bundle
from models.recipes.embedding import fit_embedding
from models.recipes.frozen import Features, cache_frozen
from models.recipes.opinions import LOOSE, MIX, fit_heads, stated_unless_doubtful
from models.recipes.steadying import saved_again, steady_scores
from models.recipes.teacher import teacher_features, text_features
from models.training import accurate, network
from models.training.export import export_network
from models.training.siglip import REVISION, WIDTH
from processors.cores import usable_cores
from processors.errors import InputError
from processors.judgement import CATEGORIES
from processors.scoring import histogram_entropy
from processors.subjects import SUBJECTS

MIXES = {
    "accurate": MIX,
    # The student learns technical quality more fully than appeal, which would otherwise be drowned.
    "fast": Logistic(technical=0.28, appeal=0.67, camera=0.05),
}
STIFFNESS = {"accurate": 12, "fast": LOOSE}  # The student is steadied by its own loss.


class Teaching:
    """What both bundles are made from."""

    def __init__(self, corpus: Path, work: Path, stiffness: float) -> None:
        self.corpus, self.work = corpus, work
        self.photos = sources.files(corpus)
        self.opinions, self.cameras = sources.opinion_scores(corpus), sources.camera_labels(corpus)
        self.looks = gaze.fixations(corpus, trained=True)
        self.features = self.look("siglip", sources.teacher_views(self.photos))
        texts = text_features(list(chain(*prompts.APPEAL, *prompts.SUBJECTS.values())))
        self.heads = fit_heads(self.features, texts, self.opinions, self.cameras, stiffness)
        self.held_out = [name for name in self.features if sources.validation(name)]
        self.held_out_features = torch.from_numpy(np.stack([self.features[name] for name in self.held_out])).float()

    def look(self, output: str, names: list[str]) -> dict[str, Array]:
        return teacher_features(output, self.corpus, names, self.work, usable_cores())

    def manifest(self, name: str, scores: Mapping[str, Array], **fields: Any) -> Manifest:
        """`scores` are the bundle's own, of the held-out views."""
        subjects = self.heads.name_subjects(self.held_out_features).softmax(1)
        logos = dict(zip(self.held_out, stated_unless_doubtful(subjects, self.held_out)[:, 0].tolist(), strict=True))
        entropy = {view: histogram_entropy(views.picture(self.corpus, view)) for view in self.held_out}
        calibration = calibrate_bundle(MIXES[name], scores, entropy, logos, self.opinions, self.cameras)
        shared = {"format": FORMAT, "input_size": views.SIZE, "fit": "whole", "labels": CATEGORIES}
        return Manifest(name=name, subjects=tuple(SUBJECTS), calibration=calibration, **shared, **fields)


def build_accurate(teaching: Teaching, out: Path) -> None:
    heads, saved = teaching.heads, io.BytesIO()
    maps = torch.from_numpy(np.stack(list(teaching.look("siglip-maps", list(teaching.looks)).values()))).float()
    gaze.train_attention(heads.attention, maps, list(teaching.looks.values()))
    np.savez(saved, allow_pickle=False, **{name: values.numpy() for name, values in heads.state_dict().items()})
    manifest = teaching.manifest(
        "accurate",
        dict(zip(teaching.held_out, heads.scores(teaching.held_out_features).numpy(), strict=True)),
        description="SigLIP base with small heads.",
        architecture="siglip",
        embedding_size=WIDTH,
        duplicate_similarity=0.95,
        subject_similarity=0.83,
        text_tower=True,
        weights=hashlib.sha256(REVISION.encode() + saved.getvalue()).hexdigest(),
    )
    out.mkdir(parents=True, exist_ok=True)
    (out / accurate.HEADS).write_bytes(saved.getvalue())
    (out / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def build_fast(teaching: Teaching, out: Path, start: Bundle) -> None:
    cache_frozen(teaching.corpus, teaching.photos, teaching.work / "frozen", usable_cores())
    features = Features(teaching.work / "frozen")
    lessons = student.Lessons(teaching.photos, teaching.features, teaching.heads, teaching.opinions)
    heads = student.new_heads(start)
    student.train_scores(heads, features, lessons)
    student.train_content(heads, features, lessons)
    maps = features.run(network.attended, list(teaching.looks))
    gaze.train_attention(heads.content.attention, maps, list(teaching.looks.values()))
    sharp = [file for file in lessons.files if teaching.photos[file] and sources.source_of(file).kind == "photo"]
    steady_scores(heads, saved_again(heads, teaching.corpus, sharp[:1200]))
    fit_embedding(heads, features, sharp)
    scores = features.run(lambda frozen: heads(frozen)[0], teaching.held_out).numpy()
    manifest = teaching.manifest(
        "fast",
        dict(zip(teaching.held_out, scores, strict=True)),
        description="MobileNetV3-Large with heads distilled from SigLIP.",
        architecture="mobilenet",
        embedding_size=network.EMBEDDING,
        duplicate_similarity=0.7,
        subject_similarity=0.38,
    )
    write_bundle(out, export_network(network.Network(heads, pretrained=True), views.SIZE).SerializeToString(), manifest)


@click.command(help=__doc__)
@click.argument("bundle", type=click.Choice(["fast", "accurate"]))
@click.argument("corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--work", required=True, type=click.Path(path_type=Path), help="Keeps features (7 GB) between runs.")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder for the result.")
@click.option("--start", default="fast", help="The bundle whose quality layers `fast` goes on from.")
def main(bundle: str, corpus: Path, work: Path, out: Path, start: str) -> None:
    torch.set_num_threads(1)  # Each core takes its own photos, which is faster than sharing each one.
    try:
        check_vacant(out)
        build = partial(build_fast, start=load_bundle(start)) if bundle == "fast" else build_accurate
        build(Teaching(corpus, work, STIFFNESS[bundle]), out)
    except InputError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
