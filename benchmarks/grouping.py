"""How well `groups` and `similar` recover known subjects, with default settings.

python -m benchmarks.grouping FOLDER [--loners FOLDER] [--model M]

FOLDER holds photos and a labels.csv with the columns file and group. Each of the loners shows a subject of its own.
"""

from pathlib import Path

import click
import numpy as np
from sklearn.metrics import adjusted_rand_score

from models.bundle import load_bundle
from models.runtime import Model
from processors.search.groups import find_groups
from processors.settings import SearchSettings
from processors.tables.reader import read_table
from shutterline.offline.files import find_photos, judge_files, readable


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--loners", type=click.Path(exists=True))
@click.option("--model", default="fast")
def main(folder: Path, loners: str | None, model: str) -> None:
    rows = read_table(folder / "labels.csv", {"file": [], "group": []}, required=["file", "group"])
    subject_of = {str(folder / str(row.text("file"))): row.text("group") for row in rows}
    bundle = load_bundle(model)
    photos = list(readable(judge_files([*subject_of, *(find_photos([loners]) if loners else [])], Model(bundle))))
    vectors = np.stack([photo.judgement.vector for photo in photos])
    subjects = np.unique([subject_of.get(photo.file) or photo.file for photo in photos], return_inverse=True)[1]
    labelled = np.array([photo.file in subject_of for photo in photos])
    place = np.array([np.count_nonzero(subjects[:at] == subject) for at, subject in enumerate(subjects)])

    similarities = vectors[labelled] @ vectors[labelled].T - 2 * np.eye(labelled.sum())
    recall = np.mean(subjects[labelled][similarities.argmax(axis=1)] == subjects[labelled])
    print(f"{bundle.version}\nRecall at 1 of another view: {recall:.3f}")
    sets = {"all": labelled, "three of each": labelled & (place < 3)}
    for name, chosen in (sets | ({"with the loners": place >= 0} if loners else {})).items():
        scores = np.zeros(chosen.sum())
        groups = find_groups(vectors[chosen], scores, bundle.manifest.subject_similarity, SearchSettings()).canonicals
        print(f"Adjusted Rand index, {name}: {adjusted_rand_score(subjects[chosen], groups):.3f}")
    if loners:
        print(f"Loners left alone: {np.mean(np.bincount(groups)[groups][~labelled] == 1):.3f}")


if __name__ == "__main__":
    main()
