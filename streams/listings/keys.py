"""The names of the Redis keys that hold listings."""

from dataclasses import dataclass

from streams.storage.keys import Keys


@dataclass(frozen=True)
class ListingKeys:
    keys: Keys

    def state(self, listing: str) -> str:
        """JSON: the listing's state, or its tombstone."""
        return self.keys("listing", "state", listing)

    def index(self, name: str) -> str:
        """Sorted set of listings: one of `ListingState.places`."""
        return self.keys("listing", "index", name)

    def totals(self) -> str:
        """Hash: the sum of `ListingState.totals`."""
        return self.keys("listing", "totals")

    def lessons(self) -> str:
        """Hash: the sum of what every decision teaches."""
        return self.keys("listing", "lessons")

    def outbox(self) -> str:
        """Sorted set: listings whose `listing.decided` Kafka has not confirmed, by its revision."""
        return self.keys("listing", "outbox")

    def erased_creators(self) -> str:
        """Sorted set: digests of erased users, by the revision up to which their name is taken off listings."""
        return self.keys("listing", "erased-creators")
