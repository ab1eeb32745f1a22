"""Listings' covers in Redis: chosen again from the top of each shelf, and announced until Kafka has them."""

import json
import time
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, cast

from processors.covers import DEPTH, LOOKAHEAD, Candidate, Cover, choose_from_shelves
from streams import metrics
from streams.analyse.models import Ranking, parse_ranking
from streams.events import CoversChanged, ListingCreated, ListingErased
from streams.photos.state import Photo
from streams.services import Services
from streams.storage.redis import transact
from streams.topics import COVERS_CHANGED

# Most choices are settled by the first few photos of each shelf.
_FIRST = 4
_LISTINGS_AT_ONCE = 50


def stored_covers(services: Services, listings: Sequence[str]) -> list[CoversChanged | None]:
    stored = cast(Any, services.redis.mget(map(services.keys.covers, listings)))
    return [CoversChanged.model_validate_json(covers) if covers else None for covers in stored]


def set_business_type(services: Services, event: ListingCreated | ListingErased) -> None:
    key = services.keys.business_type(event.id)
    erased = isinstance(event, ListingErased)
    given = [event.revision, erased, "" if isinstance(event, ListingErased) else event.listing.business_type or ""]

    def attempt(pipe: Any) -> None:
        known = pipe.get(key)
        pipe.multi()
        if not known or json.loads(known) < given:
            pipe.set(key, json.dumps(given))
            pipe.incr(services.keys.shelved(event.id))

    services.redis.transaction(attempt, key)


def refresh_covers(services: Services, listings: Sequence[str]) -> None:
    for start in range(0, len(listings), _LISTINGS_AT_ONCE):
        some = listings[start : start + _LISTINGS_AT_ONCE]
        _announce(services, _choose_and_store(services, some))


def _choose_and_store(services: Services, listings: Sequence[str]) -> list[CoversChanged]:
    """Returns the covers that Kafka has not confirmed, whether they changed now or before a crash."""
    keys = services.keys

    def attempt(pipe: Any) -> tuple[list[CoversChanged], int]:
        ranking = parse_ranking(pipe.get(keys.ranking()))
        model, labels = ranking.active.version, ranking.active.labels
        shelves = {
            listing: [
                keys.shelf(model, "pinned", listing),
                *(keys.shelf(model, "candidates", listing, label) for label in labels),
            ]
            for listing in listings
        }
        reads = services.redis.pipeline(transaction=False)
        for listing in listings:
            reads.mget(keys.covers(listing), keys.announced(listing), keys.business_type(listing))
            reads.exists(keys.photos_of("listing", listing))
        states = reads.execute()
        reader = _Shelves(services, ranking, list(chain.from_iterable(shelves.values())))

        pipe.multi()
        unconfirmed, entered = [], 0
        for listing, (stored, announced, hook), has_photos in zip(listings, states[::2], states[1::2], strict=True):
            pinned, *by_category = map(reader.read, shelves[listing])
            chosen = choose_from_shelves(
                pinned,
                dict(zip(labels, by_category, strict=True)),
                json.loads(hook)[-1] if hook else None,
                ranking.covers,
                ranking.active.duplicate_similarity,
            )
            known = CoversChanged.model_validate_json(stored) if stored else None
            if current := _succeed(known, listing, model, tuple(chosen)):
                if current is not known:
                    pipe.set(keys.covers(listing), current.model_dump_json())
                    entered += len({cover.id for cover in chosen} - {c.id for c in (known.covers if known else ())})
                if current.revision != int(announced or 0):
                    unconfirmed.append(current)
            if has_photos:
                pipe.zadd(keys.listings(), {listing: 0})
            else:
                pipe.zrem(keys.listings(), listing)
        return unconfirmed, entered

    watched = [keys.ranking(), *map(keys.shelved, listings), *map(keys.covers, listings)]
    unconfirmed, entered = transact(services.redis, attempt, *watched)
    metrics.COVER_CHANGES.inc(entered)
    return unconfirmed


def _succeed(known: CoversChanged | None, listing: str, model: str, covers: tuple[Cover, ...]) -> CoversChanged | None:
    if (known.covers, known.model) == (covers, model) if known else not covers:
        return known
    # From the clock, so that revisions still rise after Redis is restored from a backup.
    revision = max(time.time_ns() // 1000, known.revision + 1 if known else 0)
    return CoversChanged(listing=listing, revision=revision, model=model, covers=covers)


def _announce(services: Services, unconfirmed: list[CoversChanged]) -> None:
    """Compaction keeps the last record, so a worker that was overtaken while sending follows up with the newest."""
    while unconfirmed:
        services.publisher.send(COVERS_CHANGED, unconfirmed)
        services.redis.mset({services.keys.announced(sent.listing): sent.revision for sent in unconfirmed})
        newest = stored_covers(services, [sent.listing for sent in unconfirmed])
        unconfirmed = [now for now, sent in zip(newest, unconfirmed, strict=True) if now and now != sent]


class _Shelves:
    """Reads the tops of many shelves in two round trips, and further down one only on demand."""

    def __init__(self, services: Services, ranking: Ranking, shelves: Sequence[str]) -> None:
        self._services, self._ranking = services, ranking
        pipe = services.redis.pipeline(transaction=False)
        for shelf in shelves:
            pipe.zrange(shelf, 0, _FIRST - 1)
        self._tops = dict(zip(shelves, pipe.execute(), strict=True))
        self._photos = {photo.id: photo for photo in self._load(list(chain.from_iterable(self._tops.values())))}

    def _load(self, members: Sequence[bytes]) -> list[Photo]:
        return self._services.photos.load([member.decode() for member in members])

    def read(self, shelf: str) -> Iterator[Candidate]:
        photos, read = [self._photos[member.decode()] for member in self._tops[shelf]], 0
        for end, next_end in (_FIRST, 16), (16, LOOKAHEAD), (LOOKAHEAD, 150), (150, DEPTH), (DEPTH, 0):
            candidates = (photo.candidate(self._ranking.active.version, self._ranking.scoring) for photo in photos)
            yield from filter(None, candidates)
            read += len(photos)
            if read < end or not next_end:
                return
            photos = self._load(cast(Any, self._services.redis.zrange(shelf, end, next_end - 1)))
