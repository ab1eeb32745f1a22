"""The topics, and how a record on one becomes an event."""

from dataclasses import dataclass
from functools import cached_property

from pydantic import ValidationError
from pydantic_core import from_json

from processors.errors import InputError, explain
from streams import events
from streams.events import Event
from streams.storage.formats import check_format


@dataclass(frozen=True, slots=True)
class Message:
    """A Kafka record. `topic` has no prefix, and `timestamp` is in milliseconds."""

    topic: str
    key: bytes | None
    value: bytes | None
    timestamp: int


@dataclass(frozen=True)
class Topic:
    name: str
    types: tuple[type[Event], ...]
    """What it carries. A record that names no type is of the first."""
    compacted: bool = False

    @cached_property
    def _by_name(self) -> dict[str, type[Event]]:
        return {kind.model_fields["type"].default: kind for kind in self.types}

    def message(self, event: Event) -> Message:
        return Message(self.name, event.key().encode(), event.model_dump_json().encode(), 0)

    def parse(self, message: Message) -> Event:
        """Raises only `InputError`, whatever the record holds."""
        try:
            fields = from_json(message.value or b"")
        except ValueError as error:
            raise InputError(f"The event is not JSON: {error}") from None
        if not isinstance(fields, dict):
            raise InputError("The event is not a JSON object.")
        if isinstance(found := fields.get("format"), int):
            check_format(found, "The event")
        kind = self._by_name.get(str(fields["type"])) if "type" in fields else self.types[0]
        if kind is None:
            raise InputError(f"type: {self.name} carries only {', '.join(self._by_name)}")
        fields.setdefault("revision", message.timestamp * 1000)
        try:
            return kind.model_validate(fields)
        except ValidationError as error:
            raise InputError(explain(error)) from None
        except (ArithmeticError, TypeError, LookupError, OSError, RecursionError) as error:  # pydantic lets these by
            raise InputError(f"A field's value cannot be read: {type(error).__name__}") from None


PHOTOS_UPLOADED = Topic("photos.uploaded", (events.PhotoUploaded,))
PHOTOS_BACKFILL = Topic("photos.backfill", (events.PhotoUploaded, events.RescoreRequested))
PHOTOS_ANALYSED = Topic("photos.analysed", (events.PhotoAnalysed,))
PHOTOS_EDITED = Topic("photos.edited", (events.PhotoEdited, events.PhotoDeleted, events.UserErased))
PHOTOS_CHANGED = Topic("photos.changed", (events.PhotoChanged,))
PHOTOS_REFUSED = Topic("photos.refused", (events.PhotoRefused,))
LISTINGS_CREATED = Topic("listings.created", (events.ListingCreated, events.ListingErased))
LISTINGS_REVIEWED = Topic("listings.reviewed", (events.ListingReviewed, events.ListingReported))
LISTINGS_DECIDED = Topic("listings.decided", (events.ListingDecided,), compacted=True)
COVERS_CHANGED = Topic("covers.changed", (events.CoversChanged,), compacted=True)
WEBHOOKS_REPLAYED = Topic("webhooks.replayed", (events.WebhookCall,))
DEAD_LETTERS = Topic("dead-letters", (events.DeadLetter,))
