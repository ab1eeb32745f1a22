"""Photos labelled by their camera, split so that no photographer is on two sides."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from processors.errors import InputError
from processors.images.exif import Exif

LEAST_PER_CLASS = 10
HELD_OUT_SHARE, MOST_HELD_OUT = 0.12, 2500  # For each held-out split, of each class.
CLASS_NAMES = {True: "DSLR or mirrorless cameras", False: "phones or compact cameras"}
UNITS = ("photographer", "day of one photographer", "photo")


@dataclass(frozen=True, slots=True)
class Example:
    key: str
    """A file, or a key in the blob store."""
    good: bool
    """Whether a DSLR or a mirrorless camera took it."""
    groups: tuple[str, str, str]
    """Which of each of the `UNITS` it belongs to."""


@dataclass(frozen=True)
class Splits:
    training: list[Example]
    validation: list[Example]
    """Chooses the epoch and calibrates."""
    test: list[Example]
    """Only reported."""
    unit: str
    """What was kept within one split."""

    def digest(self) -> str:
        return hashlib.sha256(ascii(self).encode()).hexdigest()


def label_by_camera(key: str, exif: Exif, user: str | None = None) -> Example | None:
    """None if the camera is unknown. Nameless photos from one model of camera may be one person's, so stay together."""
    if exif.camera_class is None:
        return None
    person = user or exif.photographer or f"{exif.make} {exif.model}"
    day = str(exif.taken_at)[:10] if exif.taken_at else key
    return Example(key, exif.camera_class == "dslr", (person, f"{person} {day}", key))


def split(examples: Iterable[Example]) -> Splits:
    """By photographer. Only where there are too few to fill three splits does a smaller unit serve."""
    examples = sorted(set(examples), key=lambda example: example.key)
    totals = _count(examples)
    for good, name in CLASS_NAMES.items():
        if totals[good] < LEAST_PER_CLASS:
            raise InputError(
                f"training needs at least {LEAST_PER_CLASS} photos whose EXIF names {name}, and found {totals[good]}"
            )
    for level in range(len(UNITS)):
        groups = defaultdict(list)
        for example in examples:
            groups[hashlib.sha256(ascii(example.groups[level]).encode()).digest()].append(example)
        validation, rest = _hold_out([groups[name] for name in sorted(groups)], totals)
        test, rest = _hold_out(rest, totals)
        training = [example for group in rest for example in group]
        fair = all(_count(training)[good] >= totals[good] / 3 for good in CLASS_NAMES)
        if fair and len(_count(validation)) == len(_count(test)) == 2:
            break
    return Splits(training, validation, test, UNITS[level])


def _count(examples: Iterable[Example]) -> Counter[bool]:
    return Counter(example.good for example in examples)


def _hold_out(groups: Sequence[list[Example]], totals: Counter[bool]) -> tuple[list[Example], list[list[Example]]]:
    """Take whole groups while they fit, and the smallest where none does. Gives their photos, and the other groups."""
    sizes = [_count(group) for group in groups]
    chosen: set[int] = set()
    held = Counter[bool]()
    for good in CLASS_NAMES:
        candidates = [at for at, size in enumerate(sizes) if size[good] and at not in chosen]
        for at in candidates:
            if held[good] >= min(HELD_OUT_SHARE * totals[good], MOST_HELD_OUT):
                break
            if all(held[kind] + count <= 1.5 * HELD_OUT_SHARE * totals[kind] for kind, count in sizes[at].items()):
                chosen.add(at)
                held += sizes[at]
        if candidates and not held[good]:
            chosen.add(smallest := min(candidates, key=lambda at: len(groups[at])))
            held += sizes[smallest]
    photos = [example for at in sorted(chosen) for example in groups[at]]
    return photos, [group for at, group in enumerate(groups) if at not in chosen]
