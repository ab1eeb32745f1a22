"""Photos' records in Redis. Each write checks revisions and moves every index in one transaction."""

import secrets
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Literal

from more_itertools import chunked

from processors.errors import Conflict, InputError, NotFound, Unavailable
from streams.analyse.models import Ranking, parse_ranking
from streams.events import PhotoDeleted, PhotoEdited, PhotoUploaded
from streams.photos import indexes
from streams.photos.state import Attempt, Photo, PhotoEvent, blobs_needed, blobs_of, erasure, merge, photo_id, upload_of
from streams.runtime.dead_letters import letter_id
from streams.storage.redis import PAGE, Pipeline
from streams.storage.store import Store

Owner = Literal["user", "listing"]
RECENT = 200

_RAISE = "if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then redis.call('SET', KEYS[1], ARGV[1]) end"
_CLAIM = """
for _, listing in ipairs(redis.call('HVALS', KEYS[1])) do
    if listing ~= ARGV[2] then return 0 end
end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
return redis.call('EXPIRE', KEYS[1], ARGV[3])"""
_CLAIM_SECONDS = 120
ID_TAKEN = "A photo on another listing has this ID. Give another ID, or delete that photo first."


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

    @contextmanager
    def claim(self, photo: str, listing: str) -> Iterator[None]:
        """Keep an ID from other listings while an upload to it is being accepted. Read its record inside the block."""
        with self.claim_all({photo: listing}) as taken:
            if taken:
                raise Conflict(ID_TAKEN)
            yield

    @contextmanager
    def claim_all(self, listings: Mapping[str, str]) -> Iterator[set[str]]:
        """`claim` for many photos, each with its listing. Gives those that another listing is getting."""
        token = secrets.token_hex(8)
        claims, release = (self.redis.pipeline(transaction=False) for _ in range(2))
        for photo, listing in listings.items():
            claims.eval(_CLAIM, 1, self.keys.claim(photo), token, listing, _CLAIM_SECONDS)
            release.hdel(self.keys.claim(photo), token)
        taken = {photo for photo, won in zip(listings, claims.execute(), strict=True) if not won}
        try:
            yield taken
        except (InputError, Unavailable):
            release.execute()
            raise
        release.execute()

    def before_upload(self, photo: str, listing: str, user: str | None) -> tuple[Photo, int]:
        """The photo's record, and a revision that outranks it and any erasure of the listing or the user."""
        stored, *erased = self.redis.mget([self.keys.photo(photo), *self._erasures(listing, user)])
        known = parse_photo(photo, stored)
        return known, self.services.revision(max(known.revision, *(int(revision or 0) for revision in erased)))

    def is_erased(self, upload: PhotoUploaded) -> bool:
        """True from the moment that its user or listing is erased, which is before a stage deletes it."""
        owners = upload.listing, upload.user
        return upload.revision <= self.erased_at([owners])[owners]

    def erased_at(self, owners: Collection[tuple[str, str | None]]) -> dict[tuple[str, str | None], int]:
        """For each pair of a listing and a user, the revision at which either was last erased, or 0."""
        keys = list({key for pair in owners for key in self._erasures(*pair)})
        stored = dict(zip(keys, self.redis.mget(keys) if keys else [], strict=True))
        return {pair: max(int(stored[key] or 0) for key in self._erasures(*pair)) for pair in owners}

    def read_original(self, upload: PhotoUploaded) -> bytes:
        """The uploaded file, to one byte past the limit of size. Raises `MissingBlob` if it is gone."""
        read = self.services.sources[upload.source].read if upload.source else self.services.blobs.get
        return read(upload.blob, self.config.images.max_bytes + 1)

    def newest_of(self, owner: Owner, name: str) -> int:
        """The latest time among the owner's uploads, as a revision."""
        return -int(self.redis.first_score(self.keys.photos_of(owner, name)))

    def bar(self, owner: Owner, name: str, revision: int) -> None:
        """Erase the owner's uploads up to a revision, whenever they arrive."""
        self.redis.eval(_RAISE, 1, self.keys.erased(owner, name), revision)

    def erase(self, owner: Owner, name: str, revision: int) -> Iterator[list[PhotoDeleted | PhotoEdited]]:
        """Bar the owner's uploads up to a revision, and yield the events that erase those already stored."""
        self.bar(owner, name, revision)
        for found in chunked(self.redis.zscan_iter(self.keys.photos_of(owner, name), count=PAGE), PAGE):
            yield [
                event
                for photo in self.load([member.decode() for member, _ in found])
                for upload in photo.uploads
                if getattr(upload, owner) == name and upload.revision <= revision
                for event in erasure(photo, upload, revision)
            ]

    def _erasures(self, listing: str, user: str | None) -> list[str]:
        return [self.keys.erased("listing", listing), *([self.keys.erased("user", user)] if user else [])]

    def _rewrite(self, ids: Sequence[str], events: Sequence[PhotoEvent]) -> list[tuple[Photo, Photo]]:
        if not ids:
            return []
        keys = self.keys
        uploads = [upload_of(event) for event in events if isinstance(event, Attempt)]
        erasures = {key for upload in uploads for key in self._erasures(upload.listing, upload.user)}
        watched = [keys.ranking(), *map(keys.photo, ids), *erasures]

        def attempt(pipe: Pipeline) -> list[tuple[Photo, Photo]]:
            stored = dict(zip(watched, self.redis.mget(watched), strict=True))
            ranking = parse_ranking(stored[keys.ranking()])
            before = {photo: parse_photo(photo, stored[keys.photo(photo)]) for photo in ids}
            after = dict(before)
            for event in events:
                after[photo_id(event)] = merge(after[photo_id(event)], event)
            for upload in uploads:
                erased = max(int(stored[key] or 0) for key in self._erasures(upload.listing, upload.user))
                if (photo := after[upload.id]).deleted < upload.revision <= erased:
                    # With the later uploads that have only inherited its user, which they would now lose.
                    by_user = int(stored[keys.erased("user", upload.user)] or 0) if upload.user else 0
                    later = (other for other in photo.uploads if upload.revision < other.revision <= by_user)
                    heirs = [other for other in later if other.user == upload.user]
                    after[upload.id] = reduce(merge, erasure(photo, [upload, *heirs][-1], erased), photo)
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
            if old.exists and (not new.exists or (_failed(old) and not _failed(new))):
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


def _failed(photo: Photo) -> bool:
    return bool(photo.refusal and photo.refusal.status == "failed")


def _without_retired(photo: Photo, ranking: Ranking) -> Photo:
    if not (photo.analysis and ranking.retired):
        return photo
    # Until a model in use has judged it, a photo keeps what it has.
    kept = tuple(judgement for judgement in photo.judgements if judgement.model not in ranking.retired)
    analysis = photo.analysis.model_copy(update={"judgements": kept or photo.judgements})
    return photo.model_copy(update={"analysis": analysis})
