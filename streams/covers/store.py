"""Listings' covers in Redis: chosen again from the top of each index, and announced until Kafka has them."""

import json
from collections.abc import Iterator, Sequence
from functools import partial

from more_itertools import chunked, flatten

from processors.covers import DEPTH, LOOKAHEAD, Candidate, choose_from_ranked
from streams import metrics
from streams.analyse.models import Ranking
from streams.events import CoversChanged, ListingCreated, ListingErased
from streams.photos.state import Photo
from streams.storage.redis import Pipeline
from streams.storage.store import Store
from streams.topics import COVERS_CHANGED

# Most choices are settled by the first few photos of each index.
_FIRST = 4
_LISTINGS_AT_ONCE = 50


class CoverStore(Store):
    def load(self, listings: Sequence[str]) -> list[CoversChanged | None]:
        stored = self.redis.mget(map(self.keys.covers, listings))
        return [CoversChanged.model_validate_json(covers) if covers else None for covers in stored]

    def apply(self, events: Sequence[ListingCreated | ListingErased]) -> None:
        """Keep each listing's latest type of business."""
        for event in events:
            self.redis.transact(partial(self._set_type, event), self.keys.business_type(event.id))

    def _set_type(self, event: ListingCreated | ListingErased, pipe: Pipeline) -> None:
        business_type = event.listing.business_type if isinstance(event, ListingCreated) else None
        given = [event.revision, isinstance(event, ListingErased), business_type or ""]
        known = self.redis.get(self.keys.business_type(event.id))
        pipe.multi()
        if not known or json.loads(known) < given:
            pipe.set(self.keys.business_type(event.id), json.dumps(given))
            pipe.incr(self.keys.listing_changes(event.id))

    def refresh(self, listings: Sequence[str]) -> None:
        """Choose these listings' covers again, and publish those that Kafka does not have."""
        keys = self.keys
        for some in chunked(listings, _LISTINGS_AT_ONCE):
            watched = [keys.ranking(), *map(keys.listing_changes, some), *map(keys.covers, some)]
            unconfirmed, entered = self.redis.transact(partial(self._choose, some), *watched)
            metrics.COVER_CHANGES.inc(entered)
            self._announce(unconfirmed)

    def _choose(self, listings: Sequence[str], pipe: Pipeline) -> tuple[list[CoversChanged], int]:
        """Returns the covers that Kafka has not confirmed, new or from before a crash, and how many photos entered."""
        keys, ranking = self.keys, self.services.models.ranking()
        model, labels = ranking.active.version, ranking.active.labels
        indexes = {
            listing: [
                keys.ranked(model, "pinned", listing),
                *(keys.ranked(model, "candidates", listing, label) for label in labels),
            ]
            for listing in listings
        }
        reads = self.redis.pipeline(transaction=False)
        for listing in listings:
            reads.mget(keys.covers(listing), keys.announced(listing), keys.business_type(listing))
            reads.exists(keys.photos_of("listing", listing))
        states = chunked(reads.execute(), 2)
        reader = _Reader(self, ranking, list(flatten(indexes.values())))

        pipe.multi()
        unconfirmed, entered = [], 0
        for listing, ((stored, announced, hook), has_photos) in zip(listings, states, strict=True):
            pinned, *by_category = map(reader.read, indexes[listing])
            chosen = choose_from_ranked(
                pinned,
                dict(zip(labels, by_category, strict=True)),
                json.loads(hook)[-1] if hook else None,
                ranking.covers,
                ranking.active.duplicate_similarity,
            )
            known = CoversChanged.model_validate_json(stored) if stored else None
            if (list(known.covers), known.model) != (chosen, model) if known else chosen:
                entered += len({cover.id for cover in chosen} - {cover.id for cover in (known.covers if known else ())})
                revision = self.services.revision(known.revision if known else 0)
                known = CoversChanged(listing=listing, revision=revision, model=model, covers=tuple(chosen))
                pipe.set(keys.covers(listing), known.model_dump_json())
            if known and known.revision != int(announced or 0):
                unconfirmed.append(known)
            if has_photos:
                pipe.zadd(keys.listings(), {listing: 0})
            else:
                pipe.zrem(keys.listings(), listing)
        return unconfirmed, entered

    def _announce(self, unconfirmed: list[CoversChanged]) -> None:
        """Compaction keeps the last record, so a worker that was overtaken while sending follows up with the newest."""
        while unconfirmed:
            self.services.publisher.send(COVERS_CHANGED, unconfirmed)
            self.redis.mset({self.keys.announced(sent.listing): sent.revision for sent in unconfirmed})
            newest = self.load([sent.listing for sent in unconfirmed])
            unconfirmed = [now for now, sent in zip(newest, unconfirmed, strict=True) if now and now != sent]


class _Reader:
    """Reads the tops of many indexes in two round trips, and further down one only on demand."""

    def __init__(self, store: CoverStore, ranking: Ranking, indexes: Sequence[str]) -> None:
        self._store, self._ranking = store, ranking
        pipe = store.redis.pipeline(transaction=False)
        for index in indexes:
            pipe.zrange(index, 0, _FIRST - 1)
        self._tops = dict(zip(indexes, pipe.execute(), strict=True))
        self._photos = {photo.id: photo for photo in self._load(list(flatten(self._tops.values())))}

    def _load(self, members: Sequence[bytes]) -> list[Photo]:
        return self._store.services.photos.load([member.decode() for member in members])

    def read(self, index: str) -> Iterator[Candidate]:
        photos, read = [self._photos[member.decode()] for member in self._tops[index]], 0
        for end, next_end in (_FIRST, 16), (16, LOOKAHEAD), (LOOKAHEAD, 150), (150, DEPTH), (DEPTH, 0):
            candidates = (photo.candidate(self._ranking.active.version, self._ranking.scoring) for photo in photos)
            yield from filter(None, candidates)
            read += len(photos)
            if read < end or not next_end:
                return
            photos = self._load(self._store.redis.zrange(index, end, next_end - 1))
