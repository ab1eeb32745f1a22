"""Photos' records in Redis. Each write checks revisions and moves every index in one transaction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from more_itertools import chunked

from processors.errors import NotFound
from streams.analyse.models import Ranking, parse_ranking
from streams.events import PhotoDeleted, PhotoUploaded
from streams.photos import indexes
from streams.photos.state import Photo, PhotoEvent, blobs_needed, blobs_of, merge, photo_id, upload_in
from streams.runtime.dead_letters import letter_id
from streams.storage.redis import PAGE, Pipeline
from streams.storage.store import Store

Owner = Literal["user", "listing"]
RECENT = 200

_RAISE = "if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1]) end"


def parse_photo(photo: str, stored: bytes | None) -> Photo:
    return Photo.model_validate_json(stored) if stored else Photo(id=photo)


class PhotoStore(Store):
    def load(self, ids: Sequence[str]) -> list[Photo]:
        """A record for each ID. That of an unknown or deleted photo has `exists` false."""
        stored = self.redis.mget(map(self.keys.photo, ids)) if ids else []
        return [parse_photo(photo, record) for photo, record in zip(ids, stored, strict=True)]

    def get(self, photo: str) -> Photo:
        (found,) = self.load([photo])
        if not found.exists:
            raise NotFound("No photo has this ID.")
        return found

    def scan_ids(self) -> Iterator[list[str]]:
        """Every photo and tombstone, a page at a time. One may come twice."""
        root = self.keys.photo("")
        return chunked((name.decode().removeprefix(root) for name in self.redis.keys_under(root)), PAGE)

    def scan(self) -> Iterator[list[Photo]]:
        """Every photo that exists, a page at a time. One may come twice."""
        for ids in self.scan_ids():
            yield [photo for photo in self.load(ids) if photo.exists]

    def apply(self, events: Sequence[PhotoEvent]) -> list[tuple[Photo, Photo]]:
        """Merge events into their photos. Returns each photo as it was and as it is."""
        return self._rewrite(list(dict.fromkeys(map(photo_id, events))), events)

    def rerank(self, ids: Sequence[str]) -> None:
        """Index photos again under the current weights."""
        self._rewrite(ids, ())

    def erase(self, owner: Owner, name: str, revision: int) -> Iterator[list[PhotoDeleted]]:
        """Bar the owner's uploads up to a revision, and yield the deletions of those already stored."""
        self.redis.eval(_RAISE, 1, self.keys.erased(owner, name), revision)
        for found in chunked(self.redis.zscan_iter(self.keys.photos_of(owner, name), count=PAGE), PAGE):
            yield [
                PhotoDeleted(id=upload.id, revision=upload.revision)
                for photo in self.load([member.decode() for member, _ in found])
                for upload in photo.uploads
                if getattr(upload, owner) == name and upload.revision <= revision
            ]

    def _bars(self, upload: PhotoUploaded) -> list[str]:
        listing = self.keys.erased("listing", upload.listing)
        return [listing, self.keys.erased("user", upload.user)] if upload.user else [listing]

    def _rewrite(self, ids: Sequence[str], events: Sequence[PhotoEvent]) -> list[tuple[Photo, Photo]]:
        if not ids:
            return []
        keys = self.keys
        uploads = [upload for upload in map(upload_in, events) if upload]
        watched = [keys.ranking(), *map(keys.photo, ids), *{bar for upload in uploads for bar in self._bars(upload)}]

        def attempt(pipe: Pipeline) -> list[tuple[Photo, Photo]]:
            stored = dict(zip(watched, self.redis.mget(watched), strict=True))
            ranking = parse_ranking(stored[keys.ranking()])
            before = {photo: parse_photo(photo, stored[keys.photo(photo)]) for photo in ids}
            after = dict(before)
            barred = [
                PhotoDeleted(id=upload.id, revision=upload.revision)
                for upload in uploads
                if any(int(stored[bar] or 0) >= upload.revision for bar in self._bars(upload))
            ]
            for event in (*events, *barred):
                after[photo_id(event)] = merge(after[photo_id(event)], event)
            changes = [(before[photo], _without_retired(after[photo], ranking)) for photo in ids]
            pipe.multi()
            self._write(pipe, [change for change in changes if not events or change[0] != change[1]], ranking)
            self._discard_blobs(pipe, changes, uploads)
            return changes

        return self.redis.transact(attempt, *watched)

    def _write(self, pipe: Pipeline, changes: list[tuple[Photo, Photo]], ranking: Ranking) -> None:
        keys = self.keys
        totals: Counter[str] = Counter()
        moved: set[str] = set()
        recent = {}
        for old, new in changes:
            if new != old:
                pipe.set(keys.photo(new.id), new.model_dump_json(exclude_defaults=True))
            places = indexes.places(keys, new, ranking.scoring)
            for key in indexes.places(keys, old, ranking.scoring).keys() - places.keys():
                pipe.zrem(key, new.id)
            for key, place in places.items():
                pipe.zadd(key, {new.id: place})
            totals[old.status] -= old.exists
            totals[new.status] += new.exists
            moved.update(new.listings)
            if new.analysis and new.analysis != old.analysis:
                recent[new.id] = new.upload.revision
            if old.exists and not new.exists:
                pipe.zrem(keys.recent(), new.id)
            if old.exists and (not new.exists or old.status == "failed" != new.status):
                self.services.dead_letters.remove(pipe, letter_id(new.id))
        for status, change in totals.items():
            if change:
                pipe.hincrby(keys.totals(), status, change)
        for listing in moved:
            pipe.incr(keys.listing_changes(listing))
        if recent:
            pipe.zadd(keys.recent(), recent)
            pipe.zremrangebyrank(keys.recent(), 0, -RECENT - 1)

    def _discard_blobs(self, pipe: Pipeline, changes: list[tuple[Photo, Photo]], uploads: list[PhotoUploaded]) -> None:
        made = {blob for upload in uploads for blob in blobs_of(upload)}
        made.update(*(blobs_needed(old, self.config.keep_originals) for old, _ in changes))
        if garbage := made.difference(*(blobs_needed(new, self.config.keep_originals) for _, new in changes)):
            pipe.sadd(self.keys.garbage(), *garbage)


def _without_retired(photo: Photo, ranking: Ranking) -> Photo:
    if not (photo.analysis and ranking.retired):
        return photo
    # Until a model in use has judged it, a photo keeps what it has.
    kept = tuple(judgement for judgement in photo.judgements if judgement.model not in ranking.retired)
    analysis = photo.analysis.model_copy(update={"judgements": kept or photo.judgements})
    return photo.model_copy(update={"analysis": analysis})
