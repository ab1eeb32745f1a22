from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.training.examples import label_by_camera, split
from processors.errors import InputError
from processors.images.exif import Exif


def example(number, camera_class, user=None, day=None):
    exif = Exif(make="Make", model=camera_class, camera_class=camera_class, taken_at=day and f"2024-05-{day:02}T12:00")
    return label_by_camera(f"{camera_class}-{user}-{number}", exif, user)


def parts(splits):
    return splits.training, splits.validation, splits.test


def test_the_camera_is_the_label():
    assert [example(0, kind).good for kind in ("dslr", "phone", "compact")] == [True, False, False]
    assert example(0, None) is None


@given(st.lists(st.tuples(st.integers(1, 8), st.integers(1, 20)), min_size=25, max_size=40), st.randoms())
def test_each_photographer_is_in_one_split_whatever_the_order(people, random):
    photos = [
        example(number, kind, f"user{user}")
        for user, counts in enumerate(people)
        for kind, count in zip(("dslr", "phone"), counts, strict=True)
        for number in range(count)
    ]
    splits = split(photos)
    assert splits.unit == "photographer"
    assert Counter(photo for part in parts(splits) for photo in part) == Counter(photos)
    assert sum(len({photo.groups[0] for photo in part}) for part in parts(splits)) == len(people)
    assert all({photo.good for photo in part} == {True, False} for part in parts(splits))
    assert split(random.sample(photos, len(photos))) == splits


@pytest.mark.parametrize(("days", "unit"), [(10, "day of one photographer"), (1, "photo")])
def test_one_persons_library_is_split_by_a_smaller_unit(days, unit):
    splits = split(example(n, kind, "me", n % days + 1) for n in range(30) for kind in ("dslr", "phone"))
    assert splits.unit == unit
    assert all({photo.good for photo in part} == {True, False} for part in parts(splits))


def test_too_few_photos_of_a_class_are_refused():
    with pytest.raises(InputError, match="DSLR or mirrorless cameras, and found 2"):
        split([*(example(n, "phone") for n in range(50)), example(0, "dslr"), example(1, "dslr")])
