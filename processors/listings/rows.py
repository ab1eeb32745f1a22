"""Listings from a CSV or JSON Lines file. A bad row is reported with its line and field, and the reading goes on."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from processors.errors import InputError, explain
from processors.listings.listing import Listing
from processors.tables.columns import Renamed
from processors.tables.reader import MISSING, Row, read_table
from processors.tables.values import parse_flag, parse_number, parse_time

FIELDS = {
    "name": ["listing name", "business name", "event name", "title", "event title", "display name", "dba"],
    "description": ["about", "summary"],
    "business_type": ["category", "type"],
    "address": ["street address", "full address"],
    "latitude": ["lat"],
    "longitude": ["lon", "lng", "long"],
    "phone": ["phone number", "telephone", "tel"],
    "website": ["web site", "homepage"],
    "hours": ["opening hours"],
    "creator": ["created by", "creator id"],
    "creator_role": ["role"],
    "event_date": ["event end"],
    "review_dates": [],
}
COLUMNS = FIELDS | {
    "id": ["listing id", "business id", "listing"],
    "label": ["is event", "decision"],
    "weight": [],
}
_LABELS = {"event": True, "business": False}


@dataclass(frozen=True, slots=True)
class ListingRow:
    row: Row
    listing: Listing | None
    fault: str | None = None
    """Why there is no listing, with the line."""

    def is_event(self) -> bool:
        """The row's label. Raises InputError if it has none."""
        label = (self.row.text("label") or "").lower()
        try:
            return _LABELS[label] if label in _LABELS else parse_flag(label)
        except ValueError:
            raise InputError(f"line {self.row.line}: label: must be event or business") from None


def read_listings(
    path: str | Path,
    also: tuple[str, ...] = (),
    day_first: bool | None = None,
    encoding: str | None = None,
    renamed: Renamed | None = None,
) -> Iterator[ListingRow]:
    """`also` names the columns that are required besides the name."""
    for row in read_table(path, COLUMNS, ("name", *also), encoding, renamed):
        try:
            yield ListingRow(row, Listing.model_validate(_fields(row, day_first)))
        except InputError as error:
            yield ListingRow(row, None, str(error))
        except ValidationError as error:
            yield ListingRow(row, None, f"line {row.line}: {explain(error)}")


def _fields(row: Row, day_first: bool | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"name": row.text("name") or ""}
    for field in FIELDS.keys() & row.values.keys():
        value = row.values[field]
        if field in ("latitude", "longitude"):
            fields[field] = row.parse(field, parse_number, 180)
        elif field == "event_date":
            fields[field] = row.parse(field, parse_time, day_first)
        elif field == "review_dates":
            fields[field] = row.parse(field, lambda _, cell=value: [parse_time(d, day_first) for d in _dates(cell)])
        elif row.typed:
            fields[field] = str(value) if type(value) is int else value
        elif field != "name" and (text := row.text(field)) and text.lower() not in MISSING:
            # A blank cell cannot say whether the field is missing or empty, so it is unknown.
            fields[field] = "" if field in ("phone", "website", "hours") and text.lower() == "none" else text
    return fields


def _dates(cell: Any) -> list[Any]:
    if isinstance(cell, list):
        return cell
    text = str(cell).strip()
    if text.startswith('["') and text.count("[") == 1 and "{" not in text:
        return list(json.loads(text))
    # A comma or a space separates dates only where it cannot be part of one.
    return [date for date in re.split(r"[;|\n]|[, ](?=\d{4}-)", text.strip("[]")) if date.strip(", ")]
