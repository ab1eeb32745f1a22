"""The sorted sets that keep photos in order, so that no upload or read scans a listing."""

from collections.abc import Iterator
from typing import Literal

from processors.settings import ScoringSettings
from streams.photos.state import Photo
from streams.storage.keys import Keys

Order = Literal["score", "votes", "newest", "hidden"]

# Places count up from the best, because Redis breaks ties by ascending ID. A last resort comes after every score.
_LAST_RESORT = 2


def _owners(keys: Keys, photo: Photo) -> dict[str, float]:
    """The photo's place among all those of its listing and of its user."""
    places = {}
    for upload in photo.uploads:
        places[keys.photos_of("listing", upload.listing)] = float(-upload.revision)
        if upload.user:
            places[keys.photos_of("user", upload.user)] = float(-upload.revision)
    return places


def places(keys: Keys, photo: Photo, settings: ScoringSettings) -> dict[str, float]:
    """Each sorted set that holds the photo, and its place there. The weights move only the places."""
    return _owners(keys, photo) | dict(_ranked(keys, photo, settings))


def _ranked(keys: Keys, photo: Photo, settings: ScoringSettings) -> Iterator[tuple[str, float]]:
    for judgement in photo.judgements:
        model, listing, category = judgement.model, photo.upload.listing, judgement.category
        if not (candidate := photo.candidate(model, settings)):
            continue
        score = candidate.score
        if photo.hidden:
            yield keys.ranked(model, "hidden", listing), -score.value
            continue
        as_cover = _LAST_RESORT * score.last_resort - score.value
        yield keys.ranked(model, "score", listing), -score.value
        yield keys.ranked(model, "score", listing, category), -score.value
        for label in candidate.labels:
            yield keys.ranked(model, "candidates", listing, label), as_cover
        if photo.pinned:
            yield keys.ranked(model, "pinned", listing), as_cover
        if photo.votes:
            yield keys.ranked(model, "votes", listing), -photo.votes
