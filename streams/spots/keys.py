"""The names of the Redis keys that hold ratings and spots. update.lua builds the same names from `SpotKeys.root`."""

from dataclasses import dataclass

from streams.storage.keys import Keys


def layout_key(keys: Keys) -> str:
    """JSON: the cell size and delta that the stored ratings were made with, and their generation."""
    return keys("spots", "layout")


@dataclass(frozen=True)
class SpotKeys:
    root: str
    """Each rebuild writes a new generation under a root of its own."""

    @classmethod
    def of(cls, keys: Keys, generation: int) -> "SpotKeys":
        return cls(keys("spots", str(generation), ""))

    def placement(self, photo: str) -> str:
        """JSON: what the photo now contributes, so that it can be taken back."""
        return f"{self.root}photo:{photo}"

    def users(self) -> str:
        """Set: everyone who has a rating."""
        return f"{self.root}users"

    def real(self, user: str) -> str:
        """Hash: the user's photos in each cell."""
        return f"{self.root}real:{user}"

    def virtual(self, user: str) -> str:
        """Hash: the largest rating that arrived in each cell."""
        return f"{self.root}virtual:{user}"

    def children(self, cell: str) -> str:
        """Sorted set: the cells one size down, by their number of users. The world is the cell ""."""
        return f"{self.root}children:{cell}"

    def best(self, cell: str) -> str:
        """Sorted set: the visible photos, best first. A finest cell has them all, and a coarser one its top few."""
        return f"{self.root}best:{cell}"

    def changes(self) -> str:
        """A counter that moves with the real ratings."""
        return f"{self.root}changes"

    def recommender(self) -> str:
        """Hash: the fitted `Recommender`, an ID for this fit, and a stamp of what it was fitted to."""
        return f"{self.root}recommender"

    def resting(self) -> str:
        """Exists during the pause after a refit."""
        return f"{self.root}resting"

    def ranked(self) -> str:
        """The model and weights under which every stored photo has been placed."""
        return f"{self.root}ranked"
