"""`shutterline demo`."""

import os
import secrets
import sys
import tempfile
import time
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
import tenacity
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from redis import RedisError

from processors.errors import InputError, Unavailable
from processors.images.decode import Rejected, decode
from shutterline.cli.upload import listings_of
from shutterline.client import ApiError, Client
from shutterline.demo.listings import listings
from shutterline.demo.photos import Upload, extras, showcase, traps
from shutterline.offline.files import in_parallel, read_file
from shutterline.output import note, print_table, progress
from shutterline.settings import Settings, load_settings
from shutterline.stack.supervisor import Stack
from streams.pipeline import TOPICS
from streams.runtime.kafka import client_settings, prefixed
from streams.services import Services, open_redis
from streams.storage.keys import Keys
from streams.topics import PHOTOS_UPLOADED, Message

LISTINGS_PRINTED = 5
PHOTOS_PRINTED = 12


@click.command()
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False))
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The console's port. By default, a free one.")
@click.option("--stay/--exit", default=None, help="Keep the console up until Ctrl-C. The default on a terminal.")
@click.option("--open", "open_browser", is_flag=True, help="Open the console in your browser.")
def command(folder: str | None, port: int, stay: bool | None, open_browser: bool) -> None:
    """Stream photos and listings through a throwaway stack, print the covers, and end on the console.

    With a FOLDER, its photos are shown, and each subfolder is a listing. Nothing is kept afterwards.
    """
    stay = (open_browser or (sys.stdin.isatty() and sys.stdout.isatty())) if stay is None else stay
    featured, others = list(_own_photos(folder) if folder else showcase()), list(extras())
    note("Starting Kafka, Redis, the API and a worker. Nothing is kept afterwards.")
    with _throwaway_stack(port) as settings, closing(Client(settings)) as client:
        names = stream(client, settings, others + featured)
        for listing in islice(dict.fromkeys(upload.listing for upload in featured), LISTINGS_PRINTED):
            _print_listing(client, listing, names)
        _print_the_rest(client)
        if not stay:
            note("To look at all this in the console, run `shutterline demo --stay`.")
            return
        key = settings.api_key.get_secret_value() if settings.api_key else ""
        link = f"{settings.url}/sign-in#key={key}"
        click.echo(f"The console is at {link}\nThat link signs you in. Ctrl-C stops the demo.")
        with suppress(KeyboardInterrupt):
            if open_browser:
                webbrowser.open(link)
            while True:
                time.sleep(3600)


def _own_photos(folder: str) -> Iterator[Upload]:
    """The folder's files, and traps made from the first listing's first and last photos."""
    uploads = [
        Upload(listing, os.path.relpath(file, folder), Path(file))
        for file, listing in listings_of([folder], None).items()
    ]

    def first_readable(candidates: Sequence[Upload]) -> tuple[str, Any]:
        for upload in candidates:
            with suppress(Rejected):
                return upload.listing, decode(read_file(str(upload.source)), long_side=1024).image
        raise InputError(f"None of the files in {folder} can be read as a photo. `shutterline rank` says why.")

    listing, photo = first_readable(uploads)
    yield from uploads
    yield from traps(listing, photo, first_readable(uploads[::-1])[1])


@contextmanager
def _throwaway_stack(port: int) -> Iterator[Settings]:
    """With its own blobs, key and prefix, so that it touches no real service's data, even on the user's servers."""
    own = {"BLOBS": "", "API_KEY": "", "PREFIX": f"demo-{secrets.token_hex(4)}", "SEARCH__QUIET_SECONDS": "1"}
    with ExitStack() as undo:
        data = undo.enter_context(tempfile.TemporaryDirectory(prefix="shutterline-demo-"))
        stack = Stack(data, port=port, settings={f"SHUTTERLINE_{name}": value for name, value in own.items()})
        undo.callback(_clear_borrowed_servers, load_settings(prefix=own["PREFIX"]))
        undo.enter_context(stack)
        shared = ("kafka", "redis", "blobs", "prefix", "api_key", "url")
        try:
            yield load_settings(**{name: stack.settings[f"SHUTTERLINE_{name.upper()}"] for name in shared})
        except Unavailable as error:  # The logs go with the folder.
            raise Unavailable(f"{error}\nThe worker: {stack.children['worker'].last_words()}") from None


def _clear_borrowed_servers(settings: Settings) -> None:
    try:
        for url in filter(None, (settings.redis, settings.search.redis)):
            with closing(open_redis(url.get_secret_value())) as redis:
                for key in redis.scan_iter(Keys(settings.prefix)("*"), count=1000):
                    redis.unlink(key)
        if settings.kafka:
            admin = AdminClient(client_settings(settings))
            topics = [prefixed(settings, topic.name) for topic in TOPICS]
            for deletion in admin.delete_topics(topics, request_timeout=10).values():
                deletion.result()
    except (KafkaException, RedisError):
        note(f"Any topics or keys named {settings.prefix} on your servers are the demo's, and may be deleted.")


def stream(client: Client, settings: Settings, uploads: Sequence[Upload]) -> dict[str, str]:
    """Send everything through the service and wait until every stage has caught up. Gives each photo's name by ID."""

    def send(upload: Upload) -> tuple[str, str] | None:
        try:
            data = upload.source if isinstance(upload.source, bytes) else read_file(upload.source, settings.images)
            photo = client.upload(upload.listing, data, **upload.fields)["id"]
        except (Rejected, ApiError) as error:
            note(f"{upload.name}: {error}")
            return None
        client.call("PATCH", f"/v1/photos/{photo}", json={"votes": upload.votes, "hidden": False})
        return photo, upload.name

    client.call("POST", "/v1/listings", json={"listings": listings()})
    with closing(Services(settings)) as services:
        # As another system might write it, so that there is a dead letter to look at.
        malformed = b'{"type": "photo.uploaded", "id": "from-another-system", "listing": "corner-cafe"}'
        services.publisher.send_raw([Message(PHOTOS_UPLOADED.name, b"from-another-system", malformed, 0)])
    with progress() as bar:
        names = dict(filter(None, bar.track(in_parallel(send, uploads, 4), len(uploads), description="Uploading")))
        for photo in bar.track(client.wait(list(names), 120), len(names), description="Scoring"):
            if photo["status"] != "ready":
                note(f"{names[photo['id']]}: {photo['status']}, because {photo['reason']}")
    _wait_for_stages(client)
    client.call("POST", "/v1/listings/party-shop/report", json={"by": "walker-2", "reason": "It sounds like a party."})
    return names


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(Unavailable),
    wait=tenacity.wait_fixed(0.3),
    stop=tenacity.stop_after_delay(180),
    reraise=True,
)
def _wait_for_stages(client: Client) -> None:
    # Twice, since a stage may pass work to another between the readings of their two backlogs.
    for _ in range(2):
        backlog = client.call("GET", "/v1/overview")["backlog"]
        if backlog is None or any(backlog.values()):
            raise Unavailable(f"The stages did not finish their work. Events still waiting: {backlog}")


def _print_listing(client: Client, listing: str, names: dict[str, str]) -> None:
    covers = client.call("GET", "/v1/covers", params={"listing": listing})["listings"][0]["covers"]
    print_table(
        ["#", "Photo", "Score", "Category", "Why"],
        ([c["cover_rank"], names[c["id"]], c["score"], c["category"], c["cover_reason"]] for c in covers),
        f"Covers of {listing}",
    )
    page = client.call("GET", f"/v1/listings/{quote(listing, safe='')}/photos", params={"limit": 200})
    chosen = {cover["id"] for cover in covers}
    left = [photo for photo in page["photos"] if photo["id"] not in chosen]
    if left:
        rows = [
            [names[p["id"]], p["score"], p["votes"], _why_not(client, p, chosen, names)]
            for p in sorted(left, key=lambda photo: -photo["votes"])[:PHOTOS_PRINTED]
        ]
        print_table(["Photo", "Score", "Votes", "Notes"], rows, "Passed over, the most voted first")


def _why_not(client: Client, photo: dict[str, Any], covers: set[str], names: dict[str, str]) -> str:
    notes = [f"{step['change']:+.2f}: {step['reason']}" for step in photo["adjustments"] if step["change"] < 0]
    with suppress(ApiError):  # Search may be turned off.
        copies = (
            match["photo"]["id"] for match in client.call("GET", f"/v1/photos/{photo['id']}/duplicates")["matches"]
        )
        notes += [f"repeats the cover “{names[copy]}”" for copy in copies if copy in covers]
    return "; ".join(notes)


def _print_the_rest(client: Client) -> None:
    waiting = client.call("GET", "/v1/review")["listings"]
    rows = [
        [one["name"], one["event_probability"], "; ".join(e["text"] for e in one["evidence"][:2])] for one in waiting
    ]
    print_table(["Listing", "Event", "Strongest evidence"], rows, "Listings that wait for review")
    spots = client.call("GET", "/v1/users/walker-1/spots")["features"]
    rows = [[spot["id"], spot["properties"]["users"], spot["properties"]["explanation"]] for spot in spots]
    print_table(["Cell", "Users", "Why"], rows, "Spots recommended to the user walker-1")
