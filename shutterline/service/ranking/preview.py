"""What a proposal would change, over every listing or as many as there is time for."""

import heapq
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from processors.covers.choose import Cover
from processors.errors import InputError
from processors.images.decode import decode
from shutterline.offline.sheets import Section, Tile, thumbnail
from streams.covers.preview import Proposal, proposed_covers, sample_listings
from streams.photos.queries import count_listings
from streams.runtime.stage import Report
from streams.services import Services

MOST_LISTINGS, SECONDS = 20_000, 30
MOST_SHOWN, SHOWING_SECONDS = 50, 15


class Changed(NamedTuple):
    """Sorts by how much a visitor would notice."""

    replaced: int
    new_lead: bool
    listing: str
    before: list[Cover]
    after: list[Cover]


@dataclass
class Preview:
    listings: int
    by_subject: bool
    """False if either model knows only categories, which are then counted instead."""
    compared: int = 0
    """Fewer than `listings` if this is a random sample."""
    changed: int = 0
    """In their covers or only in their order."""
    new_leads: int = 0
    before: Counter[str] = field(default_factory=Counter)
    """How many covers show each subject."""
    after: Counter[str] = field(default_factory=Counter)
    most_changed: list[Changed] = field(default_factory=list)

    def add(self, listing: str, before: list[Cover], after: list[Cover]) -> None:
        self.compared += 1
        for counts, covers in (self.before, before), (self.after, after):
            counts.update((self.by_subject and cover.subject) or cover.category for cover in covers)
        old, new = ([cover.id for cover in covers] for covers in (before, after))
        if old != new:
            change = Changed(len({*old} ^ {*new}), old[:1] != new[:1], listing, before, after)
            self.changed, self.new_leads = self.changed + 1, self.new_leads + change.new_lead
            self.most_changed = heapq.nlargest(MOST_SHOWN, [*self.most_changed, change])

    def subjects(self) -> list[tuple[str, int, int]]:
        return [(name, self.before[name], self.after[name]) for name, _ in (self.before + self.after).most_common()]


def preview(services: Services, proposal: Proposal, report: Report, most: int = MOST_LISTINGS) -> Preview:
    by_subject = bool(proposal.model.subjects and services.models.ranking().active.subjects)
    found, deadline = Preview(count_listings(services), by_subject), time.monotonic() + SECONDS
    listings = sample_listings(services, most)
    for listing, after in zip(listings, proposed_covers(services, listings, proposal), strict=True):
        (stored,) = services.covers.load([listing])
        found.add(listing, list(stored.covers) if stored else [], after)
        report("Comparing listings", found.compared, len(listings))
        if time.monotonic() > deadline:
            break
    return found


def side_by_side(services: Services, found: Preview) -> Iterator[Section]:
    """The most changed listings. A cover that the other side lacks is outlined."""
    deadline = time.monotonic() + SHOWING_SECONDS

    def picture(cover: Cover) -> bytes | None:
        with suppress(InputError):  # It has just been deleted.
            return thumbnail(decode(services.blobs.get(services.photos.get(cover.id).rendition)).image)
        return None

    def tiles(covers: list[Cover], others: list[Cover]) -> list[Tile]:
        kept = {other.id for other in others}
        return [Tile(picture(one), one.id, [one.reason], f"{one.score:.2f}", one.id not in kept) for one in covers]

    for change in found.most_changed:
        if time.monotonic() < deadline:
            sides = {"Now": tiles(change.before, change.after), "Proposed": tiles(change.after, change.before)}
            yield Section(change.listing, note="The lead changes." if change.new_lead else "", sides=sides)
