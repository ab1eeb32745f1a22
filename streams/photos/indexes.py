"""The sorted sets that keep photos in order, so that no upload or read scans a listing."""

from collections.abc import Iterator
from typing import Literal

from processors.settings import ScoringSettings
from streams.photos.state import Photo
from streams.storage.keys import Keys

Shelf = Literal["score", "votes", "hidden", "pinned", "candidates"]

# Places count up from the best, because Redis breaks ties by ascending ID. A last resort comes after every score.
_LAST_RESORT = 2


def owners(keys: Keys, photo: Photo) -> dict[str, float]:
    """The photo's place among all those of its listing and of its user."""
    places = {}
    for upload in photo.uploads:
        places[keys.photos_of("listing", upload.listing)] = float(-upload.revision)
        if upload.user:
            places[keys.photos_of("user", upload.user)] = float(-upload.revision)
    return places


def places(keys: Keys, photo: Photo, settings: ScoringSettings) -> dict[str, float]:
    """Each sorted set that holds the photo, and its place there. The weights move only the places."""
    return owners(keys, photo) | dict(_ranked(keys, photo, settings))


def _ranked(keys: Keys, photo: Photo, settings: ScoringSettings) -> Iterator[tuple[str, float]]:
    for judgement in photo.judgements:
        model, listing, category = judgement.model, photo.upload.listing, judgement.category
        if not (score := photo.score(model, settings)):
            continue
        if photo.hidden:
            yield keys.shelf(model, "hidden", listing), -score.value
            continue
        as_cover = _LAST_RESORT * score.last_resort - score.value
        yield keys.shelf(model, "score", listing), -score.value
        yield keys.shelf(model, "score", listing, category), -score.value
        yield keys.shelf(model, "candidates", listing, category), as_cover
        if photo.pinned:
            yield keys.shelf(model, "pinned", listing), as_cover
        if photo.votes:
            yield keys.shelf(model, "votes", listing), -photo.votes
