"""`shutterline evaluate`: measure and compare bundles on photos that people have judged."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click
import numpy as np

from models.bundle import Bundle, load_bundle, needs_extra
from models.evaluation.statistics import Array, Statistic, auc, estimate, rank_correlation, share, worst_mistakes
from models.runtime import Model
from processors.errors import InputError
from processors.images.decode import decode
from processors.settings import ImageLimits
from shutterline.cli.options import json_option
from shutterline.offline.files import Unreadable, judge_files, read_file
from shutterline.offline.judged_photos import good_and_bad, read_ratings
from shutterline.offline.sheets import Section, Tile, thumbnail, write_sheet
from shutterline.output import note, print_json, print_table
from shutterline.settings import load_settings

HEADS = ("quality", "technical", "appeal", "camera")
RECALL_AT = (1, 5, 10)
MISTAKES = 12
EXISTING = click.Path(exists=True, path_type=Path)


class Results:
    """One row for each model and measure. Every model after the first is also compared with the first."""

    def __init__(self) -> None:
        self.lines: list[dict[str, object]] = []
        self.table: list[Sequence[object]] = []

    def add(self, metric: str, output: str, statistic: Statistic, scores: Mapping[str, Array], truth: Array) -> None:
        first = next(iter(scores))
        for model, values in scores.items():
            figure = estimate(statistic, values, truth)
            gain = None if model == first else estimate(statistic, values, truth, scores[first])
            about = {"model": model, "output": output, "metric": metric, "photos": len(truth)}
            self.lines.append(about | figure.model_dump() | {"gain": gain and gain.model_dump()})
            self.table.append((model, output, metric.replace("_", " "), str(figure), gain and str(gain)))

    def with_header(self) -> list[Sequence[object]]:
        rows = [("Model", "Output", "Measure", "Value (95% interval)", "Gain over the first model"), *self.table]
        return rows if any(row[-1] for row in self.table) else [row[:-1] for row in rows]


@click.command()
@click.option("--good", type=EXISTING, multiple=True, help="Good photos: a folder or a file. May be repeated.")
@click.option("--bad", type=EXISTING, multiple=True, help="Bad photos.")
@click.option("--ratings", type=EXISTING, metavar="CSV", help="Columns file and rating; higher is better.")
@click.option("--photos", type=EXISTING, metavar="FOLDER", help="Where the rated files are, if not beside the CSV.")
@click.option("--pairs", type=EXISTING, metavar="CSV", help="Columns scene and iconic, for recall at k.")
@click.option("--model", "models", metavar="M", multiple=True, help="fast, accurate or a folder. Repeat to compare.")
@click.option("--html", type=click.Path(dir_okay=False, writable=True, path_type=Path), help="Write a report.")
@json_option
def command(
    good: tuple[Path, ...],
    bad: tuple[Path, ...],
    ratings: Path | None,
    photos: Path | None,
    pairs: Path | None,
    models: tuple[str, ...],
    html: Path | None,
    as_json: bool,
) -> None:
    """Measure and compare models: AUC on good and bad photos, rank correlation with ratings, or recall on pairs."""
    if bool(good) != bool(bad) or bool(good) + bool(ratings) + bool(pairs) != 1:
        raise click.UsageError("Give --good and --bad, or --ratings, or --pairs.")
    if html:
        needs_extra("train", "matplotlib", "sklearn")
        if not html.parent.is_dir():
            raise InputError(f"{html.parent}: no such folder for the report")
    settings = load_settings()
    bundles = list({bundle.version: bundle for bundle in map(load_bundle, models or [settings.model])}.values())
    results = Results()
    if pairs:
        details = _search(bundles, pairs, results)
    else:
        truth = read_ratings(ratings, photos) if ratings else good_and_bad(good, bad)
        details = _quality(bundles, truth, bool(ratings), settings.images, results)
    header, *rows = table = results.with_header()
    count = f"{results.lines[0]['photos']:,} photos. Intervals come from resampling them."
    if as_json:
        for line in results.lines:
            print_json(line)
    else:
        print_table([str(name) for name in header], rows)
        note(count)
    if html:
        write_sheet(html, "Evaluation", [Section("Results", table=table), *details], count)
        note(f"Wrote {html}")


def _quality(
    bundles: Sequence[Bundle], judged: Mapping[str, float], rated: bool, limits: ImageLimits, results: Results
) -> Iterator[Section]:
    files = list(judged)
    heads: dict[str, dict[str, list[float]]] = {}
    for bundle in bundles:
        heads[bundle.version] = found = {}
        for photo in judge_files(files, Model(bundle), limits):
            if isinstance(photo, Unreadable):
                note(f"Left out {photo.file}: {photo.reason}")
            else:
                found[photo.file] = [getattr(photo.judgement, head) for head in HEADS]
        files = list(found)
    truth = np.array([judged[file] for file in files])
    if len(set(truth)) < 2:
        raise InputError(
            "the readable photos must differ in their ratings"
            if rated
            else "both a good and a bad photo must be readable"
        )
    scores = {
        head: {model: np.array([found[file][at] for file in files]) for model, found in heads.items()}
        for at, head in enumerate(HEADS)
    }
    metric, statistic = ("rank_correlation", rank_correlation) if rated else ("auc", auc)
    for head in HEADS:
        results.add(metric, head, statistic, scores[head], truth)

    def tile(at: int, quality: Array) -> Tile:
        verdict = f"Rated {truth[at]:g}" if rated else "Good" if truth[at] else "Bad"
        picture = thumbnail(decode(read_file(files[at], limits), limits).image)
        return Tile(picture, files[at], [verdict], f"{quality[at]:.2f}")

    def details() -> Iterator[Section]:
        from models.evaluation.charts import class_charts, rating_charts

        yield Section("Curves", figures=list((rating_charts if rated else class_charts)(scores["quality"], truth)))
        for model, quality in scores["quality"].items():
            for fault, places in zip(("high", "low"), worst_mistakes(quality, truth, MISTAKES), strict=True):
                yield Section(f"Ranked too {fault} by {model}", [tile(at, quality) for at in places])

    return details()


def _search(bundles: Sequence[Bundle], path: Path, results: Results) -> Iterator[Section]:
    from models.evaluation.pairs import read_pairs
    from models.evaluation.recall import measure_recall

    pairs = read_pairs(path)
    recalls = {bundle.version: measure_recall(Model(bundle), pairs) for bundle in bundles}
    ranks = {model: recall.ranks for model, recall in recalls.items()}
    products = recalls[bundles[0].version].products
    for k in RECALL_AT:
        hits = {model: places <= k for model, places in ranks.items()}
        results.add(f"recall_at_{k}", "embedding", share, hits, np.zeros(len(pairs)))

    def details() -> Iterator[Section]:
        from models.evaluation.charts import recall_chart

        yield Section("Curves", figures=[recall_chart(ranks, products)], note=f"Among {products:,} products.")
        for model, places in ranks.items():
            worst = [(pairs[at], places[at]) for at in np.argsort(-places)[:MISTAKES] if places[at] > 1]
            tiles = [
                Tile(thumbnail(pair.scene.read()), str(pair.scene.file), [pair.product], f"place {place}")
                for pair, place in worst
            ]
            yield Section(f"Missed by {model}", tiles)

    return details()
