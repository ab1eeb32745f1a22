"""The index's keys. `write.lua` and `read.lua` build the same names from `root`."""

from dataclasses import dataclass
from typing import Literal

from streams.storage.keys import Keys

Among = Literal["photos", "products", "scenes"]


def versions_key(keys: Keys) -> str:
    """Set: the model versions that have an index."""
    return keys("search", "versions")


def synced_key(keys: Keys) -> str:
    """What the last full comparison with the photos' records was made under. It is lost along with the index."""
    return keys("search", "synced")


def missed_key(keys: Keys) -> str:
    """In the main Redis: a counter that moves when photos change while search is off."""
    return keys("search", "missed")


@dataclass(frozen=True)
class IndexKeys:
    root: str

    @classmethod
    def of(cls, keys: Keys, version: str) -> "IndexKeys":
        return cls(keys("search", "index", version, ""))

    def vectors(self, among: Among) -> str:
        """Vector set. An element of `scenes` is a crop's number in two digits, then the photo's ID."""
        return f"{self.root}vectors:{among}"

    def entries(self) -> str:
        """Hash: what each photo is indexed under."""
        return f"{self.root}entries"

    def listings(self) -> str:
        """Hash: each photo's listing."""
        return f"{self.root}listings"

    def term(self, term: str) -> str:
        """Sorted set: the photos with a word, in a listing or of a category, by score."""
        return f"{self.root}term:{term}"

    def group_of(self) -> str:
        """Hash: the number of each photo's group. A loner has none."""
        return f"{self.root}group-of"

    def members(self, group: bytes) -> str:
        """Sorted set: a group's photos by merit. The best is the canonical."""
        return f"{self.root}members:{group.decode()}"

    def progress(self) -> str:
        """Hash: `changes` counts writes, `grouped` is the count that the groups reflect, `groups` the last number."""
        return f"{self.root}progress"

    def pause(self, reason: Literal["busy", "recent", "resting"]) -> str:
        """Expiring: photos have just changed; groups are not overdue; grouping has had its share of the time."""
        return f"{self.root}pause:{reason}"
