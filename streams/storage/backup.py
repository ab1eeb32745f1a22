"""Backup and restore of the state in Redis, with the offsets that it is at least as new as.

A backup is a SQLite file of Redis's own dumps. It leaves out the similarity index, which rebuilds itself.
"""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from more_itertools import chunked

from processors.errors import InputError, Unavailable
from streams.pipeline import INPUTS, STAGES, TOPICS
from streams.runtime.kafka import Offsets
from streams.services import Services
from streams.storage.formats import FORMAT, check_format

_PAGE = 200
_ROUNDS_BEFORE_PAUSING = 3
_PAUSE_MS = 3000


def _stateful() -> list[str]:
    return [name for name, stage in STAGES.items() if stage.writes_state]


class _Changes:
    """The keys written since the last look, from Redis's client-side caching notices."""

    def __init__(self, services: Services) -> None:
        pool = services.redis.connection_pool
        self._connection = pool.connection_class(**pool.connection_kwargs)
        me = self._ask("CLIENT", "ID")
        self._ask("CLIENT", "TRACKING", "ON", "REDIRECT", me, "BCAST", "PREFIX", services.keys(""))
        self._ask("SUBSCRIBE", "__redis__:invalidate")

    def _ask(self, *command: object) -> Any:
        self._connection.send_command(*command, check_health=False)
        return self._connection.read_response()

    def take(self) -> set[bytes]:
        changed: set[bytes] = set()
        answer = self._ask("PING")
        while isinstance(answer, list) and answer[0] == b"message" and answer[2] is not None:
            changed.update(answer[2])
            answer = self._connection.read_response()
        if answer != [b"pong", b""]:
            raise Unavailable("Redis restarted or was emptied during the backup.")
        return changed

    def close(self) -> None:
        self._connection.disconnect()


def back_up(services: Services, path: Path) -> int:
    """Save the state as it is at one moment, while the service runs. Returns the number of keys."""
    services.models.ranking()
    # Offsets first: the state that follows then holds at least every event before them.
    offsets = {name: services.admin.positions(name, services.admin.bounds(INPUTS[name])[0]) for name in _stateful()}
    header = {
        "format": FORMAT,
        "revision": services.revision(),
        "offsets": {name: [[*place, at] for place, at in places.items()] for name, places in offsets.items()},
    }
    part = path.with_name(f"{path.name}.part")
    part.unlink(missing_ok=True)
    part.touch(0o600)
    try:
        with closing(sqlite3.connect(part)) as file, closing(_Changes(services)) as changes:
            file.execute("CREATE TABLE header (json TEXT)")
            file.execute("CREATE TABLE state (key BLOB PRIMARY KEY, dump BLOB, expires INTEGER)")
            file.execute("INSERT INTO header VALUES (?)", [json.dumps(header)])
            _copy(services, file, services.redis.keys_under(services.keys("")))
            _catch_up(services, file, changes)
            file.commit()
            (saved,) = file.execute("SELECT count(*) FROM state").fetchone()
        os.replace(part, path)
    finally:
        part.unlink(missing_ok=True)
    return int(saved)


def _catch_up(services: Services, file: sqlite3.Connection, changes: _Changes) -> None:
    """Copy again what changed meanwhile, until nothing has. A busy service's writes pause for the last round."""
    paused = False
    try:
        for attempt in count():
            if attempt >= _ROUNDS_BEFORE_PAUSING:
                paused = bool(services.redis.client_pause(_PAUSE_MS, all=False))
            if not _copy(services, file, changes.take()):
                return
    finally:
        if paused:
            services.redis.client_unpause()


def _copy(services: Services, file: sqlite3.Connection, names: Iterable[bytes]) -> int:
    keys, copied = services.keys, 0
    left_out = tuple(name.encode() for name in (keys("search", ""), keys.job(""), keys.barrier()))
    for page in chunked((name for name in names if not name.startswith(left_out)), _PAGE):
        pipe = services.redis.pipeline(transaction=False)
        for name in page:
            pipe.dump(name)
            pipe.pexpiretime(name.decode())
        answers = pipe.execute()
        for name, dump, expires in zip(page, answers[::2], answers[1::2], strict=True):
            key = name.removeprefix(keys("").encode())
            if dump is None:
                file.execute("DELETE FROM state WHERE key = ?", [key])
            else:
                file.execute("REPLACE INTO state VALUES (?, ?, ?)", [key, dump, max(0, expires)])
        copied += len(page)
    return copied


@contextmanager
def _opened(path: Path) -> Iterator[tuple[sqlite3.Connection, dict[str, Any]]]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as file:
            header = json.loads(file.execute("SELECT json FROM header").fetchone()[0])
            check_format(header["format"], "This backup")
            if file.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it is damaged")
            yield file, header
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} cannot be read as a Shutterline backup: {error}") from None


def _rewind_points(services: Services, header: dict[str, Any], force: bool) -> dict[str, Offsets]:
    points = {}
    for stage in _stateful():
        first, end = services.admin.bounds(INPUTS[stage])
        recorded = {(topic, partition): at for topic, partition, at in header["offsets"].get(stage, ())}
        lost = {place for place, at in recorded.items() if not first.get(place, 0) <= at <= end.get(place, 0)}
        if lost and not force:
            raise InputError(
                f"Kafka no longer has all of {min(lost)[0]} since this backup, so some later uploads would be missing "
                "and some deleted photos would return. Use a newer backup, or --force to accept that."
            )
        points[stage] = {place: at if place in lost else recorded.get(place, at) for place, at in first.items()}
    return points


def restore(services: Services, path: Path, *, force: bool = False) -> int:
    """Replace the state, and rewind the stages so that they replay what came after. Returns the number of keys."""
    redis, keys, restored = services.redis, services.keys, 0
    with _opened(path) as (file, header):
        redis.check_durable()
        services.admin.ensure_topics(TOPICS)
        if running := [stage for stage in STAGES if services.admin.members(stage)]:
            raise InputError(f"Stop the API and the workers first: {', '.join(running)} still running.")
        points = _rewind_points(services, header, force)
        # Find out before deleting anything whether this Redis can read these dumps.
        (sample,) = file.execute("SELECT dump FROM state LIMIT 1").fetchone()
        redis.restore(keys.restoring(), 0, sample, replace=True)
        for stage, offsets in points.items():
            services.admin.move(stage, offsets)

        # Keys are not events, so no replay would revoke one again: those in Redis now are newer than the backup's.
        # A state that began after the backup is a fresh start, whose lack of keys means nothing.
        begun = int(redis.hget(keys.origin(), "revision") or header["revision"])
        intact = begun < header["revision"] or redis.exists(keys.api_keys())
        kept = {keys.restoring().encode(), *([keys.api_keys().encode()] if intact else [])}
        for page in chunked((name for name in redis.keys_under(keys("")) if name not in kept), _PAGE):
            redis.unlink(*page)
        for rows in chunked(file.execute("SELECT key, dump, expires FROM state"), _PAGE):
            pipe = redis.pipeline(transaction=False)
            for key, dump, expires in rows:
                if (name := keys("").encode() + key) not in kept:
                    pipe.restore(name, expires, dump, replace=True, absttl=True)
            restored += len(pipe.execute())
    redis.hset(keys.origin(), "restored", services.revision())
    redis.unlink(keys.restoring())
    services.confirm_writes()
    return restored
