"""Ratings in Redis, kept equal to what the photos' current records give."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.resources import files
from typing import Any, NamedTuple, cast

from processors.record import Record
from processors.spots.geohash import cell_of, reach
from processors.spots.ratings import Rating, describe
from streams.analyse.models import Ranking, parse_ranking
from streams.photos.state import Photo
from streams.photos.store import PAGE, parse_photo
from streams.services import Services
from streams.spots import metrics
from streams.spots.keys import SpotKeys, layout_key

BEST = 20
"""The photos of a cell that count as its best."""
_UPDATE = files("streams.spots").joinpath("update.lua").read_text()

Step = tuple[Any, ...]
"""The name of a function in update.lua, then its arguments."""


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


class StoredRatings(NamedTuple):
    real: dict[str, int]
    virtual: dict[str, float]


def stored_layout(services: Services) -> tuple[Layout, SpotKeys]:
    stored = cast("bytes | None", services.redis.get(layout_key(services.keys)))
    wanted = services.config.spots
    layout = Layout.model_validate_json(stored) if stored else Layout(precision=wanted.precision, delta=wanted.delta)
    return layout, SpotKeys.of(services.keys, layout.generation)


def place(photo: Photo, precision: int, ranking: Ranking) -> Placement | None:
    """A hidden photo still says where its user has been. One with no user can be shown, but rates nothing."""
    if not (photo.ready and photo.facts and (position := photo.position)):
        return None
    cell, user = cell_of(*position, precision), photo.upload.user
    if photo.hidden or not (score := photo.score(ranking.active.version, ranking.scoring)):
        return Placement(cell, user, None, None)
    taken = datetime.fromisoformat(str(photo.facts.taken_at)) if photo.facts.taken_at else None
    return Placement(cell, user, f"{photo.id}\t{taken.hour}\t{taken.month}" if taken else photo.id, score.value)


def update(services: Services, ids: Sequence[str]) -> None:
    """Make the ratings match these photos' records. It starts again if one changes before the write."""
    ids = list(dict.fromkeys(ids))
    records = [services.keys.ranking(), *map(services.keys.photo, ids)]
    steps: list[Step] = []

    def attempt(pipe: Any) -> None:
        layout, keys = stored_layout(services)
        placements = [keys.placement(photo) for photo in ids]
        pipe.watch(*placements)
        ranking, *stored = pipe.mget(records + placements)
        pipe.multi()
        steps.clear()
        for photo, key, record, known in zip(ids, placements, stored, stored[len(ids) :], strict=False):
            old = Placement(*json.loads(known)) if known else None
            new = place(parse_photo(photo, record), layout.precision, parse_ranking(ranking))
            if new == old:
                continue
            steps.extend(_steps(old, new))
            if new:
                pipe.set(key, json.dumps(new))
            else:
                pipe.delete(key)
        if len(pipe):
            pipe.set(layout_key(services.keys), layout.model_dump_json(), nx=True)
            _apply(pipe, keys, steps, layout.delta)

    if ids:
        services.redis.transaction(attempt, layout_key(services.keys), *records)
    metrics.RATING_UPDATES.labels("added").inc(sum(step[0] == "rate" for step in steps))
    metrics.RATING_UPDATES.labels("removed").inc(sum(step[0] == "unrate" for step in steps))


def _steps(old: Placement | None, new: Placement | None) -> Iterator[Step]:
    moved = not (old and new and (old.user, old.cell) == (new.user, new.cell))
    if old and old.user and moved:
        yield "unrate", old.user, old.cell
    if new and new.user and moved:
        yield "rate", new.user, new.cell
    if old and old.member:
        yield "unshow", old.cell, old.member
    if new and new.score is not None:
        yield "show", new.cell, new.member, -new.score


def _apply(pipe: Any, keys: SpotKeys, steps: list[Step], delta: float) -> None:
    cells = {step[2] for step in steps if step[0] == "rate"}
    cells.update(near for step in steps if step[0] == "unrate" for near, _ in reach(step[2], delta))
    batch = {"steps": steps, "reach": {cell: reach(cell, delta) for cell in cells}}
    pipe.eval(_UPDATE, 0, keys.root, BEST, json.dumps(batch))
    if cells:
        pipe.incr(keys.changes())


def read_users(services: Services, keys: SpotKeys, users: Sequence[str], virtual: bool) -> list[StoredRatings]:
    """Each user's ratings at one instant. The virtual ones are read only if wanted."""
    pipe = services.redis.pipeline()
    for user in users:
        pipe.hgetall(keys.real(user))
        if virtual:
            pipe.hgetall(keys.virtual(user))
    replies = iter(pipe.execute())
    return [
        StoredRatings(
            {cell.decode(): int(count) for cell, count in real.items()},
            {cell.decode(): float(value) for cell, value in next(replies).items()} if virtual else {},
        )
        for real in replies
    ]


def all_ratings(services: Services, virtual: bool = True) -> dict[str, StoredRatings]:
    """Everyone's stored ratings. For each, `virtual` equals `with_virtual(real, delta)` to the last bit."""
    _, keys = stored_layout(services)
    users = sorted({user.decode() for user in services.redis.sscan_iter(keys.users(), count=PAGE)})
    found: dict[str, StoredRatings] = {}
    # Small pages, since Redis serves nobody else during one.
    for page in (users[start : start + 100] for start in range(0, len(users), 100)):
        found.update(zip(page, read_users(services, keys, page, virtual), strict=True))
    return {user: ratings for user, ratings in found.items() if ratings.real}


def user_ratings(services: Services, user: str) -> list[Rating]:
    """Real and virtual, highest first. They show where the user has been, home included."""
    (stored,) = read_users(services, stored_layout(services)[1], [user], virtual=True)
    return describe(stored.real, stored.virtual)
