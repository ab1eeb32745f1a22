"""Reading listings' covers, and where a photo stands among them."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from processors.covers.candidates import Candidate
from processors.record import Record
from shutterline.service.views import StoredPhotoView, stored_fields
from shutterline.views import Standing
from streams.covers.candidates import Candidates
from streams.events import CoversChanged
from streams.photos.state import Photo
from streams.services import Services
from streams.storage.api_keys import ApiKey


class CoverView(StoredPhotoView):
    cover_rank: int
    """From 1."""
    cover_reason: str
    """Why it was chosen."""


class ListingCovers(Record):
    listing: str
    revision: int | None
    """That of the `covers.changed` event with these covers."""
    covers: list[CoverView]
    """Pins, then the lead, then by score."""


class PhotoWithStanding(Standing, StoredPhotoView):
    pass


def _current(
    services: Services, listings: Sequence[str]
) -> Iterator[tuple[CoversChanged | None, list[tuple[Photo, str]]]]:
    """Each listing's covers with their reasons. A photo just deleted or hidden is left out before the stage runs."""
    stored = services.covers.load(listings)
    loaded = services.photos.load([cover.id for known in stored if known for cover in known.covers])
    photos = {(photo.upload.listing, photo.id): photo for photo in loaded if photo.ready and not photo.hidden}
    for listing, known in zip(listings, stored, strict=True):
        covers = known.covers if known else ()
        yield known, [(photo, cover.reason) for cover in covers if (photo := photos.get((listing, cover.id)))]


def listing_covers(services: Services, listings: Sequence[str], caller: ApiKey) -> list[ListingCovers]:
    """A listing with no photos has no covers."""
    ranking, answers = services.models.ranking(), []
    for listing, (known, covers) in zip(listings, _current(services, listings), strict=True):
        views = [
            CoverView(
                **stored_fields(photo, ranking, caller, known.model) | {"status": "ready"},
                cover_rank=rank,
                cover_reason=reason,
            )
            for rank, (photo, reason) in enumerate(covers, 1)
            if known
        ]
        answers.append(ListingCovers(listing=listing, revision=known.revision if known else None, covers=views))
    return answers


def with_standing(services: Services, photos: Sequence[Photo], caller: ApiKey) -> list[PhotoWithStanding]:
    """Each photo with its place among its listing's covers, or why it has none."""
    ranking = services.models.ranking()
    model, listings = ranking.active.version, list({photo.upload.listing for photo in photos if photo.ready})
    covers = {listing: found for listing, (_, found) in zip(listings, _current(services, listings), strict=True)}
    rules = Candidates(services, ranking, listings).rules

    @cache
    def chosen(listing: str) -> list[Candidate]:
        return [one for photo, _ in covers[listing] if (one := photo.candidate(model, ranking.scoring))]

    def standing(photo: Photo) -> dict[str, Any]:
        if not (candidate := photo.candidate(model, ranking.scoring)):
            why = "The model in use has not judged it" if photo.ready else f"Its status is {photo.status}"
            return {"no_cover_reason": why}
        listing = photo.upload.listing
        for rank, (cover, reason) in enumerate(covers[listing], 1):
            if cover.id == photo.id:
                return {"cover_rank": rank, "cover_reason": reason}
        why = "It is hidden" if photo.hidden else rules[listing].why_no_cover(candidate, chosen(listing))
        return {"no_cover_reason": why}

    return [PhotoWithStanding(**stored_fields(photo, ranking, caller, model), **standing(photo)) for photo in photos]
