"""`shutterline upload`."""

from collections import Counter
from contextlib import closing
from functools import partial

import click

from processors.errors import InputError
from shutterline.cli.options import json_option
from shutterline.client import Client
from shutterline.offline.files import in_parallel
from shutterline.offline.upload import listings_of, upload_file, wait_for_results
from shutterline.output import note, print_json, print_table, track
from shutterline.settings import service_settings

_TABLE_ROWS = 200


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--listing", metavar="ID", help="Put every photo on this listing.")
@click.option("--user", metavar="ID", help="Who took them.")
@click.option("--wait", is_flag=True, help="Wait until each photo is analysed, and show the result.")
@click.option("--backfill", is_flag=True, help="Let live uploads go first, as for an archive.")
@click.option("--url", help="The service. By default the local stack, or SHUTTERLINE_URL.")
@click.option("--jobs", default=6, show_default=True, type=click.IntRange(1, 64), help="Uploads at once.")
@json_option
def command(
    paths: tuple[str, ...],
    listing: str | None,
    user: str | None,
    wait: bool,
    backfill: bool,
    url: str | None,
    jobs: int,
    as_json: bool,
) -> None:
    """Upload photos to a running service. Each subfolder is a listing, unless one is named.

    A file that is refused is reported with the reason, and the rest carry on. Uploading a file again adds no copy.
    """
    if listing is not None and (listing in ("", ".", "..") or "/" in listing):
        raise InputError("A listing's ID cannot be empty, '.' or '..', or contain '/'.")
    settings, files = service_settings(url=url), listings_of(paths, listing)
    lines = []
    with closing(Client(settings)) as client:
        send = partial(upload_file, client, limits=settings.images, user=user, backfill=backfill)
        for line in track(in_parallel(lambda file: send(file, files[file]), files, jobs), "Uploading", len(files)):
            lines.append(line)
            if as_json and not wait:
                print_json(line)
        if wait:
            lines = list(wait_for_results(client, lines))

    if not as_json:
        shown = lines if len(lines) <= _TABLE_ROWS else [line for line in lines if line["reason"]]
        columns = ["file", "listing", "id", "status", *(["category", "score"] if wait else []), "reason"]
        print_table([name.capitalize() for name in columns], ([line[name] for name in columns] for line in shown))
    elif wait:
        for line in lines:
            print_json(line)
    counts = Counter(line["status"] for line in lines)
    note(", ".join(f"{count} {status}" for status, count in counts.most_common()) + ".")
    if not (counts["ready"] or counts["pending"]):
        raise SystemExit(1)
