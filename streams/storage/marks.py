"""Each primary holds a mark of how far along Kafka its writes go. One that loses writes loses the later marks too."""

from collections.abc import Sequence

from processors.record import Record
from streams.runtime.kafka import Offsets
from streams.storage.redis import Primary, identities
from streams.storage.store import Store
from streams.topics import COVERS_CHANGED, DEAD_LETTERS, LISTINGS_DECIDED, PHOTOS_BACKFILL, PHOTOS_UPLOADED

# Their events stand for writes that no stage's commit covers.
_BY_THEIR_ENDS = (PHOTOS_UPLOADED, PHOTOS_BACKFILL, DEAD_LETTERS, COVERS_CHANGED, LISTINGS_DECIDED)

Positions = dict[str, list[int]]
"""For each topic, an offset in each partition."""


class Mark(Record):
    at: int = 0
    """A revision."""
    primaries: frozenset[str] = frozenset()
    """The identities of them all."""
    committed: dict[str, Positions] = {}  # noqa: RUF012
    """By stage. Every event before these had been written."""
    settled: Positions = {}  # noqa: RUF012
    """The `ends` of the mark before, since the API writes an upload only after Kafka has it."""
    ends: Positions = {}  # noqa: RUF012
    ranked: int = 0
    """The latest change of ranking that had been applied to every photo, or -1 while one was under way."""

    def offset(self, stage: str | None, place: tuple[str, int]) -> int:
        """From which to replay a partition, for a stage or else for the API."""
        known = (self.committed.get(stage, {}) if stage else self.settled).get(place[0], [])
        return known[place[1]] if place[1] < len(known) else 0


def _positions(offsets: Offsets) -> Positions:
    found: Positions = {}
    for (topic, _), at in sorted(offsets.items()):
        found.setdefault(topic, []).append(at)
    return found


class MarkStore(Store):
    def _names(self, primary: Primary) -> set[str]:
        """In its first and its last slot, since resharding seldom takes both. Any mark that it holds is true of it."""
        return {self.keys.mark(primary.slots[0][0]), self.keys.mark(primary.slots[-1][-1])}

    def load(self, primary: Primary, *, search: bool = False) -> Mark | None:
        stored = list(filter(None, self.redis.mget(self._names(primary))))
        if search and not stored:
            stored = list(filter(None, self.redis.mget(primary.client.scan_iter(f"{self.keys.marks()}*", count=5000))))
        return max(map(Mark.model_validate_json, stored), key=lambda mark: mark.at, default=None)

    def take(self, earlier: Mark | None = None) -> Mark:
        """Where the stages are now."""
        from streams.pipeline import STAGES  # it imports the stores

        ranked = self.ranked()
        admin, stages = self.services.admin, [stage for stage in STAGES.values() if stage.writes_state]
        others = [topic.name for topic in _BY_THEIR_ENDS]
        first, end = admin.bounds({*others, *(topic for stage in stages for topic in stage.topics)})
        committed = {}
        for stage in stages:
            found = admin.positions(stage.name, {place: at for place, at in first.items() if place[0] in stage.topics})
            committed[stage.name] = _positions({place: max(at, first[place]) for place, at in found.items()})
        ends = _positions({place: at for place, at in end.items() if place[0] in others})
        return Mark(committed=committed, settled=earlier.ends if earlier else ends, ends=ends, ranked=ranked)

    def ranked(self) -> int:
        ranking = self.services.models.ranking() if self.redis.exists(self.keys.ranking()) else None
        return 0 if not ranking else ranking.changed_at if ranking.settled else -1

    def save(self, mark: Mark, primaries: Sequence[Primary] = ()) -> Mark:
        """Only for primaries that hold all that it says. By default, those that have been vouched for."""
        primaries = primaries or self.redis.vouched_for()
        mark = mark.model_copy(update={"at": self.services.revision(), "primaries": identities(primaries)})
        pipe = self.redis.pipeline(transaction=False)
        for name in (name for primary in primaries for name in self._names(primary)):
            pipe.set(name, mark.model_dump_json())
        pipe.execute()
        return mark
