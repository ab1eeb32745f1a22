"""A seeded script of what callers do to each photo, and what must then hold, with none of the service's logic."""

import random
from dataclasses import dataclass
from itertools import chain

PICTURES = 160
CAPTION = "Sent again with only this."
EDITS = {"pin": {"pinned": True}, "hide": {"hidden": True}, "vote": {"votes": 7}}
REMOVALS = ("delete", "erase user", "erase listing")
CODECS = ("gzip", "snappy", "lz4", "zstd")

# Each plot's steps, and how often it is drawn. `Caller.tell` carries them out.
PLOTS = {
    ("upload",): 58,
    ("upload", "delete"): 8,
    ("upload", "delete", "upload"): 3,
    ("upload", "upload"): 3,
    ("upload", "pin"): 2,
    ("upload", "hide"): 3,
    ("upload", "vote"): 4,
    ("upload cut off",): 1,
    ("upload", "vote", "upload cut off"): 2,
    ("upload", "hide", "upload caption only"): 1,
    ("upload", "upload caption only"): 2,
    ("upload", "upload caption only", "erase user"): 1,
    ("upload", "pin", "vote", "erase user", "upload"): 1,
    ("upload", "erase listing"): 1,
    ("upload", "pin", "vote", "erase listing", "upload"): 1,
    ("upload to two listings at once", "delete"): 2,
    **{(f"upload over Kafka with {codec}",): 1 for codec in CODECS},
    ("upload in a transaction",): 1,
    ("upload", "delete in an aborted transaction"): 1,
    ("upload an unreadable blob",): 1,
}


@dataclass(frozen=True)
class Story:
    """One photo's life. Stories run side by side, and each one's steps in order."""

    id: str
    listing: str
    user: str
    position: tuple[float, float]
    picture: int
    steps: tuple[str, ...]

    @property
    def outcome(self):
        """The photo's final fields, once its unreadable blob has been mended and replayed. None if it must be gone."""
        photo = None
        for step in self.steps:
            if step in REMOVALS:
                photo = None
            elif step in EDITS:
                photo |= EDITS[step]
            elif step.startswith("upload"):
                new = {"listing": self.listing, "user": self.user, "caption": None, "replacement": None}
                photo = photo or new | {"status": "rejected", "pinned": False, "hidden": False, "votes": 0}
                if step != "upload cut off":
                    photo |= {"status": "ready"} | ({"caption": CAPTION} if step == "upload caption only" else {})
                elif photo["status"] == "ready":
                    photo["replacement"] = "rejected"
        return photo


def stories(uploads, seed):
    """Every plot comes at least once, however short the script."""
    rng, made = random.Random(seed), []
    plots = list(PLOTS)
    while sum(step.startswith("upload") for step in chain(*plots)) < uploads:
        plots += rng.choices(list(PLOTS), PLOTS.values(), k=max(1, uploads // 100))
    rng.shuffle(plots)
    for n, steps in enumerate(plots):
        position = (round(45.76 + rng.gauss(0, 0.004), 6), round(4.83 + rng.gauss(0, 0.004), 6))
        # Neighbouring stories share a listing, and no listing gets one picture twice. What is erased is one story's.
        listing = f"closed-{n}" if "erase listing" in steps else f"listing-{n // 200}-{n % 5}"
        user = f"leaver-{n}" if "erase user" in steps else f"user-{rng.randrange(40)}"
        made.append(Story(f"photo-{n}", listing, user, position, (n // 5 + 31 * (n % 5)) % PICTURES, steps))
    return made
