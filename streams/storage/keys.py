"""The names of Redis keys. Users' text only ever ends a name, so it cannot reach another key."""

import hashlib
from dataclasses import dataclass


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Keys:
    prefix: str = ""

    def __call__(self, *parts: str) -> str:
        """A name under this service's prefix. A feature keeps its own names in its `keys` module."""
        return ":".join((f"sl.{self.prefix}" if self.prefix else "sl", *parts))

    def origin(self) -> str:
        """Hash: the state's format, and the revisions at which it began and was last restored."""
        return self("origin")

    def restoring(self) -> str:
        """Set while a restore has the state half written."""
        return self("restoring")

    def barrier(self) -> str:
        return self("barrier")

    def ranking(self) -> str:
        """JSON: the models in use and the weights that every replica ranks by."""
        return self("ranking")

    def photo(self, photo: str) -> str:
        """JSON: a photo's record, or its tombstone."""
        return self("photo", photo)

    def recent(self) -> str:
        """Sorted set: the latest photos, by revision."""
        return self("recent")

    def totals(self) -> str:
        """Hash: how many photos have each status."""
        return self("totals")

    def activity(self, second: int) -> str:
        """Hash: how many photos were finished in the ten seconds from this one, and how long they took."""
        return self("activity", str(second))

    def garbage(self) -> str:
        """Set: blobs that no photo needs any more."""
        return self("garbage")

    def photos_of(self, owner: str, name: str) -> str:
        """Sorted set: every photo of a "user" or a "listing", newest first."""
        return self("photos-of", owner, name)

    def erased(self, owner: str, name: str) -> str:
        """The revision at which a "user" or a "listing" was erased. The name itself is not kept."""
        return self("erased", owner, digest(name))

    def listings(self) -> str:
        """Sorted set: the listings that have photos, by name."""
        return self("listings")

    def business_type(self, listing: str) -> str:
        """JSON: the revision of the listing's hook, and the type that it gave."""
        return self("business-type", listing)

    def shelf(self, model: str, shelf: str, listing: str, category: str | None = None) -> str:
        """Sorted set: some of a listing's photos, best first under one model."""
        return self("shelf", model, shelf, digest(category)[:8] if category else "", listing)

    def shelved(self, listing: str) -> str:
        """A counter that moves whenever the listing's covers may have to."""
        return self("shelved", listing)

    def covers(self, listing: str) -> str:
        """JSON: the listing's latest `covers.changed` event."""
        return self("covers", listing)

    def announced(self, listing: str) -> str:
        """The revision of the covers that Kafka has confirmed."""
        return self("announced", listing)

    def job(self, name: str) -> str:
        """The lease of a background job."""
        return self("job", name)

    def dead_letters(self) -> str:
        """Sorted set: the IDs of dead letters, by time."""
        return self("dead-letters")

    def dead_letter(self, letter: str) -> str:
        return self("dead-letter", letter)

    def api_keys(self) -> str:
        """Hash: what each API key may do, by the key's hash."""
        return self("api-keys")
