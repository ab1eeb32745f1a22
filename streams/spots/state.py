"""What one photo contributes to ratings and spots, and the size of the cells that they are kept in."""

from datetime import datetime
from typing import NamedTuple

from processors.record import Record
from processors.spots.geohash import cell_of
from streams.analyse.models import Ranking
from streams.photos.state import Photo

BEST = 20
"""The photos of a cell that count as its best."""


class Layout(Record):
    """It is stored with the first rating, so replicas agree whatever their settings. `spots rebuild` changes it."""

    generation: int = 0
    precision: int
    delta: float


class Placement(NamedTuple):
    cell: str
    user: str | None
    member: str | None
    """Among the cell's best photos: the ID, hour and month, between tabs. None for a photo that may not be shown."""
    score: float | None


def place(photo: Photo, precision: int, ranking: Ranking) -> Placement | None:
    """A hidden photo still says where its user has been. One with no user can be shown, but rates nothing."""
    if not (photo.ready and photo.facts and (position := photo.position)):
        return None
    cell, user = cell_of(*position, precision), photo.upload.user
    if photo.hidden or not (score := photo.score(ranking.active.version, ranking.scoring)):
        return Placement(cell, user, None, None)
    taken = datetime.fromisoformat(photo.taken_at) if photo.taken_at else None
    return Placement(cell, user, f"{photo.id}\t{taken.hour}\t{taken.month}" if taken else photo.id, score.value)
