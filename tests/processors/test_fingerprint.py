from itertools import combinations

import pytest
from PIL import Image, ImageDraw, ImageEnhance

from processors.images.facts import read_photo
from processors.images.fingerprint import same_picture
from tests.pictures import line_art, photo, saved

NAMES = ["coffee", "chelsea", "astronaut", "rocket"]


def print_of(image, format="PNG", **options):
    return read_photo(saved(image, format, compress_level=1, **options))[0].fingerprint


def collisions(images):
    prints = [print_of(image) for image in images]
    return [(a, b) for a, b in combinations(range(len(prints)), 2) if same_picture(prints[a], prints[b])]


@pytest.mark.parametrize("name", NAMES)
def test_ordinary_edits_leave_the_same_picture(name):
    image = photo(name)
    width, height = image.size
    copies = [
        image,
        image.resize((width // 4, height // 4)),
        image.resize((width * 2, height * 2)),
        ImageEnhance.Brightness(image).enhance(1.25),
        ImageEnhance.Contrast(image).enhance(0.8),
        image.crop((width * 0.05, height * 0.05, width * 0.95, height * 0.95)),
        image.crop((width * 0.08, 0, width, height * 0.94)),
    ]
    original = print_of(image)
    prints = [print_of(copy, "JPEG", quality=40) for copy in copies]
    assert [(same_picture(original, one), same_picture(one, original)) for one in prints] == [(True, True)] * 7


def test_different_photos_differ():
    assert collisions(photo(name) for name in NAMES) == []


@pytest.mark.parametrize(("ink", "width"), [("black", 4), ("white", 4), ("black", 1)])
def test_line_art_matches_only_itself(ink, width):
    assert collisions(line_art(seed, ink, width=width) for seed in range(12)) == []
    assert same_picture(print_of(line_art(0, ink, width=width)), print_of(line_art(0, ink, 900, width)))


@pytest.mark.parametrize("radius", [30, 250])
def test_simple_shapes_differ(radius):
    shapes = [Image.new("RGBA", (600, 600)) for _ in range(4)]
    for image, sides in zip(shapes, (3, 4, 5, 60), strict=True):
        ImageDraw.Draw(image).regular_polygon((300, 300, radius), sides, outline="black", width=4)
    assert collisions(shapes) == []


def test_plain_pictures_differ_by_colour():
    colours = ["white", "black", "grey", "silver", "red", "green", "blue"]
    ramp = Image.linear_gradient("L")
    assert collisions([*(Image.new("RGB", (300, 200), colour) for colour in colours), ramp, ramp.rotate(90)]) == []
    assert same_picture(
        print_of(Image.new("RGB", (300, 200), "red")), print_of(Image.new("RGB", (90, 60), "red"), "JPEG")
    )


def test_text_that_is_no_fingerprint_matches_nothing_else():
    assert not any(same_picture(text, print_of(photo())) for text in ("", "abcd", "é"))
