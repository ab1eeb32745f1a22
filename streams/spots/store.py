"""Ratings in Redis, kept equal to what the photos' current records give."""

import json
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

from more_itertools import chunked, flatten

from processors.spots.geohash import reach
from streams import metrics
from streams.analyse.models import parse_ranking
from streams.photos.store import parse_photo
from streams.spots.state import BEST, Layout, Placement, StoredRatings, place
from streams.storage.keys import SpotKeys
from streams.storage.redis import PAGE, Pipeline
from streams.storage.store import Store

_USERS_AT_ONCE = 100
_UPDATE = files("streams.spots").joinpath("update.lua").read_text()

Step = tuple[Any, ...]
"""The name of a function in update.lua, then its arguments."""


class SpotStore(Store):
    def layout(self) -> tuple[Layout, SpotKeys]:
        stored, wanted = self.redis.get(self.keys.spot_layout()), self.config.spots
        layout = (
            Layout.model_validate_json(stored) if stored else Layout(precision=wanted.precision, delta=wanted.delta)
        )
        return layout, self.keys.spots(layout.generation)

    def load(self, users: Sequence[str], *, virtual: bool = True) -> list[StoredRatings]:
        """Each user's ratings at one instant. `virtual` equals `with_virtual(real, delta)` to the last bit."""
        keys, pipe = self.layout()[1], self.redis.pipeline()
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

    def load_all(self, *, virtual: bool = True) -> dict[str, StoredRatings]:
        users = sorted({user.decode() for user in self.redis.sscan_iter(self.layout()[1].users(), count=PAGE)})
        found = flatten(self.load(page, virtual=virtual) for page in chunked(users, _USERS_AT_ONCE))
        return {user: ratings for user, ratings in zip(users, found, strict=True) if ratings.real}

    def follow(self, ids: Sequence[str]) -> None:
        """Make the ratings match these photos' records. It starts again if one changes before the write."""
        ids = list(dict.fromkeys(ids))
        records = [self.keys.ranking(), *map(self.keys.photo, ids)]

        def attempt(pipe: Pipeline) -> list[Step]:
            layout, keys = self.layout()
            placements = [keys.placement(photo) for photo in ids]
            pipe.watch(*placements)
            ranking, *stored = self.redis.mget(records + placements)
            pipe.multi()
            steps: list[Step] = []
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
                pipe.set(self.keys.spot_layout(), layout.model_dump_json(), nx=True)
                _apply(pipe, keys, steps, layout.delta)
            return steps

        steps = self.redis.transact(attempt, self.keys.spot_layout(), *records) if ids else []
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


def _apply(pipe: Pipeline, keys: SpotKeys, steps: list[Step], delta: float) -> None:
    cells = {step[2] for step in steps if step[0] == "rate"}
    cells.update(near for step in steps if step[0] == "unrate" for near, _ in reach(step[2], delta))
    batch = {"steps": steps, "reach": {cell: reach(cell, delta) for cell in cells}}
    pipe.eval(_UPDATE, 0, keys.root, str(BEST), json.dumps(batch))
    if cells:
        pipe.incr(keys.changes())
