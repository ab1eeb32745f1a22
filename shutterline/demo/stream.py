"""Sending the demo's listings and photos through a service."""

from collections.abc import Sequence
from contextlib import closing
from datetime import date, timedelta
from typing import Any

import tenacity

from processors.errors import Unavailable
from processors.images.decode import Rejected
from shutterline.client import ApiError, Client
from shutterline.demo.photos import BIKES, CAFE, PALACE, SHOP, Upload
from shutterline.offline.files import in_parallel, read_file
from shutterline.output import note, track
from shutterline.settings import Settings
from streams.services import Services
from streams.topics import PHOTOS_UPLOADED, Message


def listings() -> dict[str, dict[str, Any]]:
    """Made up: the businesses that the photos belong to, and some events for the review queue."""

    def business(name: str, kind: str | None, number: int) -> dict[str, Any]:
        contact = {"address": f"{number} Market Street", "phone": f"555-01{number}", "hours": "Daily, 9 to 6"}
        return {"name": name, "business_type": kind, "creator_role": "owner"} | contact

    def event(name: str, description: str, days: int) -> dict[str, Any]:
        when = (date.today() + timedelta(days)).isoformat()
        return {"name": name, "description": description, "event_date": when, "hours": "", "phone": ""}

    return {
        CAFE: business("Corner Cafe", "coffee_shop", 12),
        "party-shop": business("Party Time Costume Hire", "shop", 40),
        "night-market": {"name": "Harbour Night Market", "business_type": "market"},
        SHOP: business("Old Town Gifts", None, 42),
        PALACE: business("Summer Palace", "Palace", 17),
        BIKES: business("Moto Works", "motorcycle_dealer", 23),
        "harbour-coffee": business("Harbour Coffee", "Coffee & Tea", 31),
        "launch-site": business("Launch Site", "Landmark", 50),
        "whiskers": business("Whiskers", "Pet Shop", 35),
        "bloom": business("Bloom", None, 37),
        "launch-party": event("Rooftop Summer Launch Party", "One night only. Doors at 8 pm, RSVP required.", 9)
        | {"creator_role": "community manager"},
        "jazz-festival": event("12th Annual Riverside Jazz Festival", "Three stages, and tickets at the gate.", 30),
        "wine-tasting": event("Wine Tasting Night at the Corner Cafe", "Join us on Friday for six local wines.", -20),
        "fun-run": event("Harbour 5K Charity Fun Run", "Register by Thursday. The start is at 9 am.", 14),
    }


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
    names = dict(filter(None, track(in_parallel(send, uploads, 4), "Uploading", len(uploads))))
    for photo in track(client.wait(list(names), 120), "Scoring", len(names)):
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
