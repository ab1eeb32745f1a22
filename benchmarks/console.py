"""How long the console's pages take to arrive when one listing has many photos, on a throwaway stack."""

import statistics
import tempfile
import time
from contextlib import closing

import click
import httpx
import numpy as np
from more_itertools import chunked

from processors.judgement import CATEGORIES, pack_embedding
from shutterline.client import Client
from shutterline.demo.photos import showcase
from shutterline.output import print_table
from shutterline.stack.supervisor import Stack
from streams.services import Services

LISTING = "large"


def fill(services: Services, like: str, count: int) -> None:
    """Write copies of one analysed photo straight into the state, each with its own score and embedding."""
    analysis, dice = services.photos.load([like])[0].analysis, np.random.default_rng(0)
    assert analysis and analysis.facts
    (judgement,) = analysis.judgements

    def copy(number: int) -> dict[str, object]:
        embedding = pack_embedding(dice.normal(size=len(judgement.vector)))
        signals = {"quality": dice.random(), "category": str(dice.choice(CATEGORIES)), "embedding": embedding}
        return {
            "upload": analysis.upload.model_copy(update={"id": f"photo-{number}"}),
            "facts": analysis.facts.model_copy(update={"fingerprint": analysis.facts.fingerprint[:-9] + str(number)}),
            "judgements": (judgement.model_copy(update=signals),),
        }

    for numbers in chunked(range(count), 200):
        services.photos.apply([analysis.model_copy(update=copy(number)) for number in numbers])


@click.command(help=__doc__)
@click.option("--photos", default=10_000, show_default=True)
@click.option("--rounds", default=15, show_default=True)
def main(photos: int, rounds: int) -> None:
    own = {"SHUTTERLINE_PREFIX": f"console-{time.time_ns()}", "SHUTTERLINE_BLOBS": "", "SHUTTERLINE_API_KEY": ""}
    own["SHUTTERLINE_WEBHOOK__ENABLED"] = "false"
    with tempfile.TemporaryDirectory() as folder, Stack(folder, settings=own) as stack:
        settings = stack.client_settings()
        with closing(Client(settings)) as client, closing(Services(settings)) as services:
            source = next(showcase()).source
            assert isinstance(source, bytes)
            (first,) = client.wait([client.upload(LISTING, source)["id"]])
            fill(services, first["id"], photos - 1)
            client.call("PATCH", f"/v1/photos/{first['id']}", json={"votes": 1})  # Has the covers chosen again.
        listing = f"/listings/{LISTING}"
        pages = [listing, f"{listing}?offset={max(photos - 60, 0)}", f"{listing}?compare=newest", "/", "/listings"]
        rows = []
        with httpx.Client(base_url=stack.url, trust_env=False, timeout=60) as browser:
            browser.post("/sign-in", data={"key": stack.api_key})
            for page in [*pages, f"/photos/{first['id']}", f"/photos/{first['id']}/measures"]:
                times = [browser.get(page).raise_for_status().elapsed.total_seconds() * 1000 for _ in range(rounds)]
                rows.append([page, f"{times[0]:.0f}", f"{statistics.median(times):.0f}"])
    print_table(["Page", "First, ms", "Median, ms"], rows, f"A listing with {photos:,} photos")


if __name__ == "__main__":
    main()
