"""`shutterline listings`: find listings that are really one-off events."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from processors.errors import InputError
from processors.listings.classifier import Classifier, Verdict
from processors.listings.evaluation import Case, Report, evaluate
from processors.listings.features import address_key
from processors.listings.rows import ListingRow, read_listings
from processors.listings.words import split
from processors.settings import ListingSettings
from processors.tables.values import parse_number
from shutterline.cli.options import json_option
from shutterline.output import note, print_json, print_table, progress
from shutterline.settings import load_settings, service_settings

TABLE = click.Path(exists=True, dir_okay=False, allow_dash=True)
TABLE_ROWS = 200
MAX_FAULTS_SHOWN = 100
threshold_option = click.option(
    "--threshold", type=click.FloatRange(0, 1), help="The probability from which a listing is flagged."
)
method_option = click.option("--method", type=click.Choice(["blend", "bayes"]), help="How a name is judged.")


def reading_options(function: Callable[..., None]) -> Callable[..., None]:
    order = click.option("--day-first/--month-first", default=None, help="How to read a date such as 01/02/2026.")
    encoding = click.option("--encoding", help="Of a file that is not UTF-8, UTF-16 or Windows-1252.")
    return order(encoding(json_option(function)))


class Faults:
    """Reports bad rows as they come."""

    count = 0

    def add(self, fault: object) -> None:
        self.count += 1
        if self.count <= MAX_FAULTS_SHOWN:
            note(f"Skipped {fault}")

    def close(self, good: int) -> None:
        if self.count and not good:
            raise InputError("No row could be read.")
        if self.count:
            note(f"Skipped {self.count:,} of {self.count + good:,} rows.")


def _settings(**flags: Any) -> ListingSettings:
    return load_settings().listings.model_copy(update={name: v for name, v in flags.items() if v is not None})


def _judge(rows: Iterable[ListingRow], settings: ListingSettings) -> Iterator[tuple[ListingRow, Verdict | None]]:
    """As in the service, an address is shared with the listings that came before."""
    classifier = Classifier(settings)
    at_address: dict[str, int] = {}
    for row in rows:
        others = None
        if row.listing and (address := address_key(row.listing)):
            others = at_address.get(address, 0)
            at_address[address] = others + 1
        yield row, classifier.classify(row.listing, others) if row.listing else None


@click.group()
def command() -> None:
    """Find listings that are really one-off events."""


@command.command()
@click.argument("listings", type=TABLE)
@threshold_option
@method_option
@reading_options
def classify(listings: str, threshold: float | None, method: str | None, as_json: bool, **reading: Any) -> None:
    """Flag the events in LISTINGS, a CSV or JSON Lines file. Only the column `name` is required."""
    faults, good, flagged = Faults(), 0, 0
    shown: list[tuple[str, float, str, str]] = []
    for row, verdict in _judge(read_listings(listings, **reading), _settings(threshold=threshold, method=method)):
        if verdict is None:
            faults.add(row.fault)
            continue
        good, flagged = good + 1, flagged + verdict.flagged
        name = row.row.values["name"]
        if as_json:
            line = {"name": name, "event_probability": round(verdict.event_probability, 6), "flagged": verdict.flagged}
            line |= {"id": row.row.text("id")} if "id" in row.row.values else {}
            evidence = [{"text": item.text, "weight": round(item.weight, 3)} for item in verdict.evidence]
            sys.stdout.write(json.dumps(line | {"evidence": [item for item in evidence if item["weight"]]}) + "\n")
        else:
            why = ", ".join(f"{item.text} {item.weight:+.1f}" for item in verdict.evidence[:3])
            shown.append((name, verdict.event_probability, "yes" if verdict.flagged else "", why))
            if len(shown) == 2 * TABLE_ROWS:
                shown = sorted(shown, key=lambda line: -line[1])[:TABLE_ROWS]
    faults.close(good)
    if not as_json:
        print_table(["Name", "Event", "Flagged", "Why"], sorted(shown, key=lambda line: -line[1])[:TABLE_ROWS])
        cut = f" The {TABLE_ROWS} likeliest are shown; --json prints all." if good > TABLE_ROWS else ""
        note(f"Flagged {flagged:,} of {good:,}.{cut}")


@command.command()
@click.argument("listings", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--restart", is_flag=True, help="Begin at the first row, even if an earlier scan stopped part way.")
@reading_options
def scan(listings: Path, restart: bool, as_json: bool, **reading: Any) -> None:
    """Send the existing listings in LISTINGS to the running service. It needs the columns `id` and `name`.

    Run it again after an interruption, and it goes on from where it stopped.
    """
    from shutterline.client import Client
    from shutterline.offline.listing_scan import Scan

    if not listings.is_file():
        raise InputError("A scan must be able to resume, so it needs a file and not a pipe.")
    with open(listings, "rb") as file:
        lines = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))
    faults, sent = Faults(), 0
    with closing(Client(service_settings())) as client, progress() as bar:
        job = Scan(client, listings)
        if restart:
            job.forget()
        if resumed := job.done_to:
            note(f"Going on after line {resumed:,}. --restart begins again.")
        task = bar.add_task("Scanning", total=lines, completed=resumed)
        for count, line in job.send(read_listings(listings, ("id",), **reading), faults.add):
            if not bar.console.is_terminal and (sent + count) // 10_000 > sent // 10_000:
                note(f"Line {line:,} of {lines:,}")
            sent += count
            bar.update(task, completed=line)
    faults.close(sent)
    if as_json:
        print_json({"sent": sent, "skipped": faults.count, "resumed_after_line": resumed})
    else:
        click.echo(f"Sent {sent:,} listings. Those flagged will appear in the review queue.")


@command.command("evaluate")
@click.argument("labelled", type=TABLE, required=False)
@threshold_option
@method_option
@reading_options
def evaluate_command(
    labelled: str | None, threshold: float | None, method: str | None, as_json: bool, **reading: Any
) -> None:
    """Show precision and recall by threshold and by feature.

    LABELLED has the columns `name` and `label` (event or business); names that the weights were trained on flatter
    them. Without it, the running service's verdicts are compared with people's decisions.
    """
    if labelled is None:
        from shutterline.client import Client

        if method:
            raise InputError("--method needs a labelled file: the service's verdicts are already made.")
        with closing(Client(service_settings())) as client:
            answer = client.call(
                "GET", "/v1/review/evaluation", params={} if threshold is None else {"threshold": threshold}
            )
        _print_report(Report.model_validate(answer), as_json)
        return
    settings = _settings(threshold=threshold, method=method)
    faults, cases = Faults(), []
    for row, verdict in _judge(read_listings(labelled, ("label",), **reading), settings):
        try:
            if verdict is None:
                raise InputError(row.fault)
            cases.append(Case.of(verdict, row.is_event()))
        except InputError as error:
            faults.add(error)
    faults.close(len(cases))
    _print_report(evaluate(cases, settings.threshold), as_json)


@command.command()
@click.argument("labelled", type=TABLE)
@click.option("--also", type=TABLE, multiple=True, help="More labelled names, which count a quarter as much.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), required=True, help="The weights file to write."
)
@reading_options
def train(labelled: str, also: tuple[str, ...], out: Path, as_json: bool, **reading: Any) -> None:
    """Fit new weights to the names in LABELLED, and score them in five grouped folds. Needs the train extra."""
    import numpy as np

    try:
        from models.training.listings import train
    except ModuleNotFoundError as error:
        raise InputError(f"Training needs {error.name}. Install shutterline[train].") from None

    def examples(path: str, weight: float) -> Iterator[train.Example]:
        for row in read_listings(path, ("label",), **reading):
            try:
                if row.listing is None or not split(row.listing.name):
                    raise InputError(row.fault or f"line {row.row.line}: name: has no words")
                given = row.row.parse("weight", parse_number, 1000)
                if given is not None and given <= 0:
                    raise InputError(f"line {row.row.line}: weight: must be above 0")
                yield train.Example(row.listing.name, row.is_event(), weight * (given or 1))
            except InputError as error:
                faults.add(f"{path}, {error}")

    if not out.parent.is_dir():
        raise InputError(f"There is no folder {out.parent}.")
    faults, settings = Faults(), _settings()
    own = list(examples(labelled, 4))
    everything = own + [example for path in also for example in examples(path, 1)]
    faults.close(len(own))
    with progress() as bar:
        task = bar.add_task("Training", total=train.FOLDS + 2)
        arrays, unseen = train.train(everything, lambda: bar.advance(task))
    with open(out, "wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)
    for method, odds in unseen.items():
        chances = 1 / (1 + np.exp(-odds) * (1 - settings.event_share) / settings.event_share)
        cases = [Case(event=example.event, probability=chance) for example, chance in zip(own, chances, strict=False)]
        _print_report(evaluate(cases, settings.threshold), as_json, method)
    note(f"Wrote {out}. Set SHUTTERLINE_LISTINGS__WEIGHTS to use it.")


def _print_report(report: Report, as_json: bool, method: str | None = None) -> None:
    if as_json:
        print_json(({"method": method} if method else {}) | report.model_dump())
        return
    totals = [report.events, report.businesses, report.average_precision, report.calibration_error]
    print_table(["Events", "Businesses", "Average precision", "Calibration error"], [totals], method)
    tables = {"Threshold": report.thresholds, "Feature": report.features, "Best setting": report.tuned}
    for title, rules in tables.items():
        if rules:
            cuts = ["" if rule.threshold is None else f"{rule.threshold:g}" for rule in rules]
            names = cuts if title == "Threshold" else [f"{r.name} {cut}" for r, cut in zip(rules, cuts, strict=True)]
            rows = [
                (n, r.matches, r.precision, r.recall, r.false_positive_rate) for n, r in zip(names, rules, strict=True)
            ]
            print_table([title, "Matches", "Precision", "Recall", "False positive rate"], rows)
