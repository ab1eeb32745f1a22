"""`shutterline upload`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from processors.errors import InputError
from processors.images.decode import Rejected
from processors.settings import ImageLimits
from shutterline.cli.options import json_option
from shutterline.client import ApiError, Client
from shutterline.offline.files import find_photos, in_parallel, read_file
from shutterline.output import note, print_json, print_table, progress
from shutterline.service.views import PhotoView
from shutterline.settings import service_settings

Line = dict[str, Any]
_TABLE_ROWS = 200


def listings_of(paths: Sequence[str], named: str | None) -> dict[str, str]:
    """Each file's listing: the one named, or the subfolder that it is under, or else its own folder."""
    found: dict[str, str] = {}
    for path in paths:
        top = Path(path).absolute()
        for file in find_photos([path]):
            parts = Path(file).absolute().relative_to(top).parts
            folder = parts[0] if len(parts) > 1 else Path(file).absolute().parent.resolve().name
            found.setdefault(file, named or folder.encode(errors="replace").decode())
    return found


def _send(client: Client, file: str, listing: str, limits: ImageLimits, **fields: Any) -> Line:
    try:
        view = PhotoView(**client.upload(listing, read_file(file, limits), **fields), listing=listing)
    except (Rejected, ApiError) as error:
        if isinstance(error, ApiError) and error.status not in (409, 413, 415, 422):
            raise
        view = PhotoView(status="rejected", reason=str(error), listing=listing)
    return view.model_dump(mode="json") | {"file": file}


def _finished(client: Client, lines: Sequence[Line]) -> Iterator[Line]:
    with progress() as bar:
        ids = list(dict.fromkeys(line["id"] for line in lines if line["id"]))
        photos = {photo["id"]: photo for photo in bar.track(client.wait(ids), len(ids), description="Analysing")}
    return (line | photos.get(line["id"], {}) for line in lines)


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
        sent = in_parallel(
            lambda file: _send(client, file, files[file], settings.images, user=user, backfill=backfill), files, jobs
        )
        with progress() as bar:
            for line in bar.track(sent, len(files), description="Uploading"):
                lines.append(line)
                if as_json and not wait:
                    print_json(line)
        if wait:
            lines = list(_finished(client, lines))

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
