"""Reading listings' covers."""

from collections.abc import Sequence

from processors.record import Record
from shutterline.service.views import StoredPhotoView, stored_fields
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
    """Best first."""


def listing_covers(services: Services, listings: Sequence[str], caller: ApiKey) -> list[ListingCovers]:
    """A listing with no photos has no covers. A photo just deleted or hidden is left out before the stage runs."""
    ranking, stored = services.models.ranking(), services.covers.load(listings)
    loaded = services.photos.load([cover.id for known in stored if known for cover in known.covers])
    photos = {photo.id: photo for photo in loaded if photo.ready and not photo.hidden}
    answers = []
    for listing, known in zip(listings, stored, strict=True):
        views: list[CoverView] = []
        for cover in known.covers if known else ():
            if known and (photo := photos.get(cover.id)) and photo.upload.listing == listing:
                fields = stored_fields(photo, ranking, caller, known.model) | {"status": "ready"}
                views.append(CoverView(**fields, cover_rank=len(views) + 1, cover_reason=cover.reason))
        answers.append(ListingCovers(listing=listing, revision=known.revision if known else None, covers=views))
    return answers
