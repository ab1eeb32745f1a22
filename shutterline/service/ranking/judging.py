"""Blind comparisons of a listing's covers with others: the proposed ones, or those that votes would choose."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from processors.errors import Conflict
from processors.settings import RankingSettings
from streams.covers.preview import proposal_from, proposed_covers, sample_listings
from streams.photos.queries import listing_page
from streams.services import Services
from streams.storage.keys import digest

Rival = Literal["proposal", "votes"]
Side = Literal["left", "right", "neither"]
_LOOKED_AT, _LOOKING_SECONDS = 2000, 3


class Pair(NamedTuple):
    listing: str
    left: list[str]
    right: list[str]


class Tally(NamedTuple):
    present: int
    rival: int
    neither: int

    def share(self, wins: int) -> tuple[float, float, float]:
        """Of the listings with a preference, and its 95% Wilson interval. There must be one."""
        from scipy.stats import binomtest

        test = binomtest(wins, self.present + self.rival)
        return test.statistic, *test.proportion_ci(method="wilson")


class Comparison:
    """The present ranking against a rival. When either changes, it is another comparison, with no verdicts yet."""

    def __init__(self, services: Services, rival: Rival) -> None:
        self._services, self._rival, self._ranking = services, rival, services.models.ranking()
        stored = services.redis.get(services.keys.proposal())
        self._proposal = proposal_from(
            services, RankingSettings.model_validate_json(stored) if stored else self._ranking
        )
        present, proposed = self._ranking.active.version, self._proposal.model.version
        self.exists = rival == "votes" or present != proposed or bool(self._ranking.changes_to(self._proposal))
        against = "votes" if rival == "votes" else (proposed, self._proposal.flat())
        self.id = digest(repr((present, self._ranking.edition, self._ranking.flat(), against)))
        self._key = services.keys.preferences(self.id)

    def next_pair(self) -> Pair | None:
        """A random listing that nobody has judged, and whose two sets of covers differ."""
        services, deadline = self._services, time.monotonic() + _LOOKING_SECONDS
        drawn = sample_listings(services, _LOOKED_AT) if self.exists else []
        verdicts = services.redis.hmget(self._key, map(digest, drawn)) if drawn else []
        listings = [listing for listing, verdict in zip(drawn, verdicts, strict=True) if not verdict]
        for listing, rival in zip(listings, self._rivals(listings), strict=True):
            (stored,) = services.covers.load([listing])
            present = [cover.id for cover in stored.covers] if stored else []
            if rival is not None and rival != present:
                return Pair(listing, *((rival, present) if self._rival_is_left(listing) else (present, rival)))
            if time.monotonic() > deadline:
                break
        return None

    def record(self, comparison: str, listing: str, side: Side) -> None:
        """A listing counts once, with the first verdict."""
        if comparison != self.id:
            raise Conflict("The ranking or the proposal has changed since this page was made. Load it again.")
        winner = "rival" if (side == "left") == self._rival_is_left(listing) else "present"
        self._services.redis.hsetnx(self._key, digest(listing), "neither" if side == "neither" else winner)

    def tally(self) -> Tally:
        counts = Counter(verdict.decode() for _, verdict in self._services.redis.hscan_iter(self._key, count=1000))
        return Tally(*(counts[name] for name in Tally._fields))

    def _rival_is_left(self, listing: str) -> bool:
        return digest(self.id + listing) < "8"

    def _rivals(self, listings: Sequence[str]) -> Iterator[list[str] | None]:
        if self._rival == "proposal":
            return ([one.id for one in covers] for covers in proposed_covers(self._services, listings, self._proposal))
        return map(self._most_voted, listings)

    def _most_voted(self, listing: str) -> list[str] | None:
        """With the newest in any places that are left. None if no photo has a vote."""
        count = self._ranking.covers.count
        if not (voted := listing_page(self._services, listing, "votes", None, 0, count)[0]):
            return None
        newest = self._services.photos.load(listing_page(self._services, listing, "newest", None, 0, 10 * count)[0])
        return list(dict.fromkeys(voted + [photo.id for photo in newest if photo.ready and not photo.hidden]))[:count]
