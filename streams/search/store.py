"""The similarity index in Redis, kept equal to the photos' records. Each model in use has its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from importlib.resources import files
from operator import itemgetter
from secrets import token_urlsafe
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from more_itertools import chunked, flatten, map_reduce, sliced
from numpy.typing import NDArray

from models.embed import embed_scene
from models.manifest import Manifest
from processors.errors import InputError
from processors.images.decode import decode
from processors.judgement import Judgement
from processors.search.groups import SCORE_WEIGHT
from processors.search.scale import Scale
from streams import metrics
from streams.analyse.models import ModelInfo, Ranking
from streams.photos.state import Photo
from streams.search.keys import CLUSTER_PARTS, IndexPart, index_parts
from streams.search.state import Entry, index_entry
from streams.storage.blobs import MissingBlob
from streams.storage.redis import PAGE, Redis, Script, Value
from streams.storage.slots import part_for
from streams.storage.store import Store

if TYPE_CHECKING:
    from streams.services import Services

_NEEDS_CROPS = -1
_WRITES_AT_ONCE = 16
"""Adding a vector holds Redis for about a millisecond, and uploads may be waiting on the same server."""
_JOIN_EFFORT = 24
"""The candidates that are kept in looking for a new photo's group in another part."""
_READ, _WRITE = (Script(files(__package__).joinpath(name).read_text()) for name in ("read.lua", "write.lua"))


class Member(NamedTuple):
    photo: str
    picture: str
    """That of its entry."""
    merit: float


class _Added(NamedTuple):
    member: Member
    vector: bytes
    joined: str
    """The photo of its own part whose group it joined, or empty."""


def new_group() -> bytes:
    """A name that needs no counter, which a failover could turn back."""
    return token_urlsafe(8).encode()


class SearchOff(InputError):
    """This service keeps no index."""


class SearchStore(Store):
    """Its `redis` is the index's, which may be a server or a cluster of its own."""

    def __init__(self, services: "Services") -> None:
        super().__init__(services)
        settings = self.config.search
        if not settings.enabled:
            raise SearchOff("Search is turned off. Set SHUTTERLINE_SEARCH__ENABLED=true.")
        if settings.redis:
            self.redis = Redis(settings.redis.get_secret_value())
        primaries = self.redis.primaries()
        if not all(primary.knows("VADD") for primary in primaries):
            if settings.redis:
                self.redis.close()
            raise SearchOff(
                "Search is off, because this Redis has no vector sets. Use Redis 8, give search one of its own with "
                "SHUTTERLINE_SEARCH__REDIS, or set SHUTTERLINE_SEARCH__ENABLED=false."
            )
        if settings.redis:
            services.owns(self.redis)
        self.part_count = CLUSTER_PARTS if primaries[0].clustered else 1
        self._indexes = cache(lambda model: Index(self, model))

    def index(self, model: ModelInfo | None = None) -> "Index":
        """By default, the active model's."""
        return self._indexes(model or self.services.models.ranking().active)

    def follow(self, ids: Sequence[str]) -> None:
        """Make the index match these photos' records. It is safe to repeat, and beside other workers."""
        read, load = self.services.models.ranking, self.services.photos.load
        ranking, photos = read(), load(list(dict.fromkeys(ids)))
        while photos:
            for model in ranking.models:
                self.index(model).update(photos, ranking)
            # No transaction spans the records and the index. Whoever wrote last looks again.
            used, ranking, again = ranking, read(), load([photo.id for photo in photos])
            photos = [now for now, before in zip(again, photos, strict=True) if now != before or ranking != used]
            if set(used.versions) - set(ranking.versions):  # this may have written to an index after it was dropped
                self.services.redis.incr(self.keys.index_missed())


class Index:
    """One model's. A digest of each photo's ID picks the part that holds it, and a search asks every part."""

    def __init__(self, store: SearchStore, model: ModelInfo) -> None:
        self.store, self.redis, self.model = store, store.redis, model
        self.parts = index_parts(store.keys, model.version, store.part_count)
        self._copy = min(model.duplicate_similarity, 0.95)
        """The cosine from which many vectors make a crowd."""

    @cached_property
    def manifest(self) -> Manifest:
        return self.store.services.models.bundle(self.model).manifest

    def part(self, photo: str) -> IndexPart:
        return part_for(photo, self.parts)

    def read(self, operation: str, *arguments: Value) -> list[Any]:
        """Each part's answer to an operation of read.lua."""
        return self.redis.run(_READ, [(part.root, operation, *arguments) for part in self.parts])

    def look_up(self, command: str, places: Iterable[tuple[str, str | bytes]]) -> list[Any]:
        """The answer of HMGET or ZMSCORE for each key and field, in one round trip."""
        places, pipe = list(places), self.redis.pipeline(transaction=False)
        asked = map_reduce(places, itemgetter(0), itemgetter(1))
        for key, fields in asked.items():
            pipe.execute_command(command, key, *fields)
        answers = dict(zip(asked, map(iter, pipe.execute()), strict=True))
        return [next(answers[key]) for key, _ in places]

    def fields(self, key: Callable[[IndexPart], str], photos: Iterable[str]) -> list[bytes | None]:
        """What one of its part's hashes has for each photo."""
        keys = list(map(key, self.parts))
        return self.look_up("HMGET", ((part_for(photo, keys), photo) for photo in photos))

    def progress(self, field: str) -> list[bytes | None]:
        """Each part's."""
        return self.look_up("HMGET", ((part.progress(), field) for part in self.parts))

    def set_progress(self, field: str, value: Value) -> None:
        """It is kept in each part, so that one which loses writes loses it too."""
        pipe = self.redis.pipeline(transaction=False)
        for part in self.parts:
            pipe.execute_command("HSET", part.progress(), field, value)
        pipe.execute()

    def __len__(self) -> int:
        pipe = self.redis.pipeline(transaction=False)
        for part in self.parts:
            pipe.hlen(part.entries())
        return sum(pipe.execute())

    def changes(self) -> int:
        return sum(int(count or 0) for count in self.progress("changes"))

    def waiting(self) -> int:
        """How many changes the computed groups do not reflect yet."""
        grouped, changes = self.progress("grouped"), self.changes()
        return max(abs(changes - int(count or 0)) for count in grouped)

    def judgement(self, photo: Photo) -> Judgement | None:
        """None for a photo that does not belong in this index."""
        found = photo.judgement(self.model.version) if photo.ready and not photo.hidden else None
        # Other systems can produce events too, and a vector set takes its size from the first vector it gets.
        size = found and len(found.embedding.rstrip("=")) * 3 // 4
        return found if found and size == self.manifest.embedding_size else None

    def entry(self, photo: Photo, ranking: Ranking) -> Entry | None:
        judgement, score = self.judgement(photo), photo.score(self.model.version, ranking.scoring)
        language = self.store.config.search.language
        return index_entry(photo.upload, judgement, score.value, language) if judgement and score else None

    def scan(self) -> Iterator[tuple[str, Entry]]:
        """Each indexed photo's ID and stored entry. One may come twice."""
        for photo, entry in flatten(self.redis.hscan_iter(part.entries(), count=PAGE) for part in self.parts):
            yield photo.decode(), Entry.model_validate_json(entry)

    def update(self, photos: Sequence[Photo], ranking: Ranking) -> None:
        quiet = self.store.config.search.quiet_seconds
        pause = self.store.keys.regroup_pause
        if not self.redis.exists(pause("busy")):  # groups are overdue from the start of a burst, not from a lull before
            self.redis.set(pause("recent"), 1, nx=True, px=int(self.store.config.search.overdue_seconds * 1000) + 1)
        self.redis.set(pause("busy"), 1, px=int(quiet * 1000) + 1)
        for some in chunked(photos, _WRITES_AT_ONCE):
            for photo, outcome in zip(some, self._put(some, ranking), strict=True):
                if outcome == _NEEDS_CROPS and (crops := self._crops(photo)):
                    (outcome,) = self._put([photo], ranking, crops)
                metrics.INDEX_WRITES.inc(outcome not in (0, _NEEDS_CROPS))

    def assign(self, groups: Iterable[tuple[bytes, Iterable[Member]]]) -> None:
        """Move photos into groups, or with an empty name out of any. One that has changed meanwhile is left."""
        calls: list[tuple[Any, ...]] = [
            (part.root, "assign", group, *flatten(some))
            for group, members in groups
            for part, here in map_reduce(members, lambda member: self.part(member.photo)).items()
            for some in chunked(here, PAGE)
        ]
        self.redis.run(_WRITE, calls)

    def _put(self, photos: Sequence[Photo], ranking: Ranking, crops: Sequence[NDArray[Any]] = ()) -> list[int | bytes]:
        least = Scale.of(self.manifest.subject_similarity, self.store.config.search.tightness).surely
        calls, written = list[tuple[Value, ...]](), {}
        for photo in photos:
            root, entry, judgement = self.part(photo.id).root, self.entry(photo, ranking), self.judgement(photo)
            if entry and judgement:
                vectors = [np.asarray(vector, "<f4").tobytes() for vector in (judgement.vector, *crops)]
                about = entry.model_dump_json(), photo.upload.listing
                calls.append((root, "put", photo.id, *about, self._copy, least, new_group(), SCORE_WEIGHT, *vectors))
                written[photo.id] = Member(photo.id, entry.picture, SCORE_WEIGHT * entry.score), vectors[0]
            else:
                calls.append((root, "remove", photo.id))
        outcomes = self.redis.run(_WRITE, calls)
        answered = zip(photos, outcomes, strict=True)
        self._join([_Added(*written[p.id], near.decode()) for p, near in answered if isinstance(near, bytes)], least)
        return outcomes

    def _join(self, added: Sequence[_Added], least: float) -> None:
        """A new photo that found no group in its own part looks in the others. Those that joined it go along.

        If the process dies first, it stays a loner until groups are next computed.
        """
        alike, leaders, moving = self._alike_elsewhere(added, least), dict[str, str](), dict[str, Member]()
        later = {one.member.photo for one in added}
        for member, _, joined in added:
            # Only earlier photos count, or two new ones would join each other and miss the group that both belong in.
            later.remove(member.photo)
            if target := joined or next((other for other in alike[member.photo] if other not in later), None):
                leaders[member.photo] = leaders.get(target, target)
                if not joined or joined in moving:
                    moving[member.photo] = member
        followers = map_reduce(moving.values(), lambda member: leaders[member.photo])
        calls = [(self.part(leader).root, "lead", leader, new_group(), SCORE_WEIGHT) for leader in followers]
        groups = zip(self.redis.run(_WRITE, calls), followers.values(), strict=True)
        self.assign((group, members) for group, members in groups if group)

    def _alike_elsewhere(self, added: Sequence[_Added], least: float) -> dict[str, list[str]]:
        """For each that has joined no group, the photos of other parts that are clearly alike, nearest first."""
        own, asking, calls = [self.part(one.member.photo) for one in added], list[_Added](), list[tuple[Value, ...]]()
        for part in self.parts:
            if some := [one for one, home in zip(added, own, strict=True) if home is not part and not one.joined]:
                asking += some
                count = 1 + own.count(part)
                calls.append((part.root, "alike", count, least, _JOIN_EFFORT, *(one.vector for one in some)))
        found: dict[str, list[tuple[float, str]]] = {one.member.photo: [] for one in added}
        for one, near in zip(asking, flatten(self.redis.run(_READ, calls)), strict=True):
            found[one.member.photo] += [(-float(score), photo.decode()) for photo, score in sliced(near, 2)]
        return {photo: [other for _, other in sorted(near)] for photo, near in found.items()}

    def _crops(self, photo: Photo) -> list[NDArray[np.float32]]:
        services = self.store.services
        try:
            rendition = services.read_blob(photo.rendition)
        except MissingBlob:
            services.check_blobs()
            if services.photos.load([photo.id]) == [photo]:
                raise
            return []  # It has just been deleted or replaced.
        with metrics.CROP_SECONDS.time():
            return list(embed_scene(services.models.open(self.model), decode(rendition).image))
