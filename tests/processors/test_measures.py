import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from processors.images.measures import measure
from tests.pictures import photo


def verdicts(image):
    return {reading.name: reading.verdict for reading in measure(image).readings()}


def test_sharpness_follows_blur_and_not_brightness():
    words = [verdicts(photo().filter(ImageFilter.GaussianBlur(radius)))["Sharpness"] for radius in (0, 1.8, 5)]
    assert words == ["sharp", "soft", "blurred"]
    assert verdicts(ImageEnhance.Brightness(photo()).enhance(0.4))["Sharpness"] == "sharp"


def test_exposure_and_contrast():
    assert verdicts(photo())["Exposure"] == "balanced"
    assert verdicts(ImageEnhance.Brightness(photo()).enhance(0.3))["Exposure"] == "dark"
    assert (
        measure(ImageEnhance.Brightness(photo()).enhance(4)).clipped_highlights
        > 0.1
        > measure(photo()).clipped_highlights
    )
    assert verdicts(photo())["Contrast"] == "strong"
    assert verdicts(ImageEnhance.Contrast(photo()).enhance(0.3))["Contrast"] == "flat"


def test_a_blurred_background_is_a_shallow_depth_of_field():
    sharp = photo("gravel")
    shallow = sharp.filter(ImageFilter.GaussianBlur(5))
    shallow.paste(sharp.crop((150, 150, 380, 380)), (150, 150))
    assert [verdicts(image)["Depth of field"] for image in (sharp, shallow)] == ["deep", "shallow"]
    assert verdicts(shallow)["Sharpness"] == "sharp"


def test_symmetry():
    mirrored = photo()
    mirrored.paste(ImageOps.mirror(mirrored).crop((300, 0, 600, 400)), (300, 0))
    assert measure(mirrored).symmetry > 0.95 > 0.5 > measure(photo()).symmetry


@pytest.mark.parametrize(("centre", "verdict"), [((400, 133), "on a third"), ((300, 200), "not followed")])
def test_rule_of_thirds(centre, verdict):
    image = Image.new("RGB", (600, 400), "skyblue")
    ImageDraw.Draw(image).circle(centre, 40, "red")
    assert verdicts(image)["Rule of thirds"] == verdict


@pytest.mark.parametrize("size", [(1, 1), (2048, 1), (3, 2000)])
def test_any_shape_is_measured(size):
    assert measure(Image.new("RGB", size, "white")).exposure == 1
