"""What the site is told of each event. Fields are listed by name, so that a new one is never sent by accident."""

from pydantic_core import to_json

from streams.events import CoversChanged, ListingDecided, PhotoRefused, WebhookCall, time_of
from streams.storage.keys import digest

Posted = CoversChanged | ListingDecided | PhotoRefused

_FIELDS = {
    CoversChanged: {"listing", "revision", "model", "covers"},
    ListingDecided: {"listing", "revision", "decision", "decided_at", "searchable", "searchable_until"},
    PhotoRefused: {"id", "listing", "revision", "status", "reason", "replacement"},
}


def call_for(event: Posted) -> WebhookCall:
    """The same event always gives the same ID and body."""
    about, subject = (
        (f"photo.{event.status}", event.id) if isinstance(event, PhotoRefused) else (event.type, event.listing)
    )
    data = event.model_dump(mode="json", include=_FIELDS[type(event)])
    return WebhookCall(
        id=f"msg_{digest(f'{about} {event.revision} {subject}')}",
        listing=event.listing,
        revision=event.revision,
        about=about,
        body=to_json({"type": about, "timestamp": time_of(event.revision), "data": data}).decode(),
    )
