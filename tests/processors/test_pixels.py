import io
import pickle
import struct

import numpy as np
import pytest
import pyvips
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from processors.images.decode import Rejected, decode, encode_rendition, model_input, probe
from processors.images.facts import read_photo
from tests.pictures import ADOBE_RGB, DISPLAY_P3, camera_exif, difference, line_art, photo, png_chunk, saved

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

FORMATS = ["JPEG", "PNG", "GIF", "WEBP", "HEIF", "AVIF", "TIFF"]
SMALL = photo(size=(192, 128))


def seen(data):
    return model_input(decode(data).image, 224, "crop")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright_exactly_once(format, orientation):
    stored = SMALL.copy()
    stored.getexif()[0x112] = orientation
    upright = SMALL if format == "GIF" else ImageOps.exif_transpose(stored)
    picture = decode(saved(SMALL, format, exif=camera_exif(main={0x112: orientation}), speed=10))
    assert (picture.width, picture.height) == upright.size
    assert difference(picture.image, upright) < 5


def test_an_avif_with_rotation_in_both_the_container_and_exif_is_turned_once():
    # The encoder moves EXIF's rotation to the container, so a neighbouring tag is renamed to put it back.
    data = saved(SMALL, "AVIF", exif=camera_exif(main={0x112: 6, 0x115: 6}), speed=10)
    both = data.replace(b"\x01\x15\x00\x03", b"\x01\x12\x00\x03")
    assert both != data and b"irot" in both
    assert difference(decode(both).image, SMALL.rotate(-90, expand=True)) < 5


@pytest.mark.parametrize(
    ("format", "size", "options"),
    [
        ("JPEG", (4032, 2688), {}),
        ("JPEG", (4032, 2688), {"progressive": True}),
        ("JPEG", (3000, 2000), {"progressive": True, "subsampling": 0}),
        ("JPEG", (801, 534), {}),
        ("PNG", (2400, 1600), {"compress_level": 1}),
        ("PNG", (900, 600), {"compress_level": 1}),
        ("WEBP", (2400, 1600), {"method": 0}),
        ("TIFF", (2400, 1600), {}),
        ("AVIF", (900, 600), {"speed": 10}),
        ("HEIF", (900, 600), {"enc_params": {"preset": "ultrafast"}, "quality": 70}),
    ],
)
def test_format_and_size_barely_change_what_the_model_sees(format, size, options):
    data = saved(photo(size=size), format, **options)
    assert difference(seen(data), seen(saved(photo(), "PNG"))) < 2
    assert 400 <= max(decode(data).image.size) <= 645


@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"restart_marker_rows": 1}])
def test_skipping_progressive_passes_changes_no_pixel(options):
    large = photo(size=(3300, 2200))
    progressive, baseline = (decode(saved(large, progressive=on, **options)).image for on in (True, False))
    assert difference(progressive, baseline) == 0


def test_a_panorama_keeps_a_sharp_central_square():
    assert decode(saved(photo(size=(4000, 800)))).image.height >= 224


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("size", [(1, 1), (60_000, 1), (1, 60_000), (30_000, 101)])
def test_extreme_shapes_stay_small(format, size):
    picture = decode(saved(Image.new("RGB", size, "teal"), format))
    assert (picture.width, picture.height) == size
    assert max(picture.image.size) <= 2600
    assert difference(model_input(picture.image, 224, "crop"), Image.new("RGB", (224, 224), "teal")) < 2


def _in_space(image, profile):
    return ImageCms.profileToProfile(image, ImageCms.createProfile("sRGB"), io.BytesIO(profile))


@pytest.mark.parametrize("profile", [ADOBE_RGB, DISPLAY_P3], ids=["adobe", "p3"])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "large PNG"])
def test_wide_colour_is_converted_to_srgb(profile, format):
    twin = photo(size=(2400, 1600)) if format == "large PNG" else SMALL
    format, wide = format.split()[-1], _in_space(twin, profile)
    options = {"speed": 10, "compress_level": 1}
    right = seen(saved(twin, format, icc_profile=None, **options))
    converted = difference(seen(saved(wide, format, icc_profile=profile, **options)), right)
    assert converted < 2.2 < 3.5 < difference(model_input(wide, 224, "crop"), right)


def test_a_camera_set_to_adobe_rgb_needs_no_profile():
    exif = camera_exif(shot={0xA001: 0xFFFF, 0xA005: {1: "R03"}})
    assert difference(seen(saved(_in_space(SMALL, ADOBE_RGB), exif=exif)), seen(saved(SMALL))) < 2


def test_a_heic_that_only_names_display_p3_is_converted():
    red = Image.new("RGB", (64, 64), (200, 80, 60))
    data = saved(red, "HEIF", color_primaries=12, transfer_characteristics=13, matrix_coefficients=6)
    assert decode(data).image.getpixel((9, 9)) == pytest.approx((216, 70, 50), abs=3)


def test_hdr_paper_white_is_shown_bright():
    white_203_nits = Image.new("RGB", (64, 64), (148, 148, 148))
    data = saved(white_203_nits, "HEIF", color_primaries=9, transfer_characteristics=16, matrix_coefficients=9)
    assert min(decode(data).image.getpixel((9, 9))) > 235


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_cmyk_matches_its_srgb_twin(format):
    assert difference(decode(saved(SMALL.convert("CMYK"), format)).image, SMALL) < 3


def test_cmyk_for_a_press_is_converted_by_its_profile():
    press = pyvips.Image.new_from_array(np.asarray(SMALL), interpretation="srgb").icc_transform("cmyk")
    data = press.jpegsave_buffer(Q=95)
    assert difference(decode(data).image, SMALL) < 8 < difference(Image.open(io.BytesIO(data)).convert("RGB"), SMALL)


def test_a_broken_or_mismatched_profile_is_ignored():
    assert difference(decode(saved(SMALL, "PNG", icc_profile=b"nonsense" * 40)).image, SMALL) == 0
    grey = SMALL.convert("L")
    assert difference(decode(saved(grey, "PNG", icc_profile=ADOBE_RGB)).image.convert("L"), grey) == 0


@pytest.mark.parametrize(
    ("format", "dtype", "scale", "size"),
    [
        ("PNG", "<u2", 257, (192, 128)),
        ("PNG", "<u2", 257, (2400, 1600)),
        ("TIFF", "<u2", 257, (192, 128)),
        ("TIFF", ">u2", 257, (192, 128)),
        ("TIFF", "i4", 257, (192, 128)),
        ("TIFF", "f4", 1 / 255, (192, 128)),
    ],
)
def test_deep_grey_is_scaled_not_clipped(format, dtype, scale, size):
    grey = photo(size=size).convert("L")
    deep = Image.fromarray((np.asarray(grey, dtype=float) * scale).astype(dtype))
    assert difference(seen(saved(deep, format, compress_level=1)), seen(saved(grey))) < 1.5


@pytest.mark.parametrize("mode", ["P", "1", "L", "LA", "RGBA"])
@pytest.mark.parametrize("size", [(1200, 800), (2400, 1600)])
def test_every_png_mode_is_averaged_when_it_shrinks(mode, size):
    image = photo(size=size).convert(mode)
    data = saved(image, "PNG", compress_level=1)
    assert difference(seen(data), model_input(image.convert("RGB"), 224, "crop")) < 2.5


@pytest.mark.parametrize("ink", ["black", "white"])
@pytest.mark.parametrize(("format", "side"), [("PNG", 600), ("PNG", 2000), ("WEBP", 600), ("GIF", 600), ("HEIF", 256)])
def test_line_art_on_transparency_is_visible(ink, format, side):
    darkest, lightest = decode(saved(line_art(1, ink, side, side // 100), format)).image.convert("L").getextrema()
    assert lightest - darkest > 180


@pytest.mark.parametrize("format", ["MPO", "GIF", "PNG", "WEBP", "AVIF", "TIFF", "HEIF"])
def test_the_first_frame_is_the_picture(format):
    data = saved(SMALL, format, save_all=True, append_images=[ImageOps.invert(SMALL)], speed=10)
    assert difference(decode(data).image, SMALL) < 5
    assert probe(data).format == {"MPO": "jpeg", "HEIF": "heic"}.get(format, format.lower())


def test_a_jpegs_embedded_thumbnail_is_never_the_picture():
    decoy = saved(Image.new("RGB", (640, 426), "blue"), quality=10)
    directory = struct.pack("<HHHIIHHIII", 2, 0x201, 4, 1, 44, 0x202, 4, 1, len(decoy), 0)
    exif = b"Exif\0\0II*\0" + struct.pack("<IHI", 8, 0, 14) + directory + decoy
    for progressive in (False, True):
        data = saved(photo(size=(3300, 2200)), exif=exif, progressive=progressive)
        assert difference(seen(data), seen(saved(photo()))) < 2.5


def test_a_heics_embedded_thumbnail_is_never_the_picture():
    options = {"quality": 30, "enc_params": {"preset": "ultrafast"}}
    image = photo(size=(900, 600))
    with_thumbnail, without = saved(image, "HEIF", thumbnails=[600], **options), saved(image, "HEIF", **options)
    assert len(with_thumbnail) > len(without)
    assert difference(decode(with_thumbnail).image, decode(without).image) == 0


def test_a_raw_files_preview_is_never_the_picture():
    with pytest.raises(Rejected, match="raw file"):
        decode(saved(SMALL, "TIFF", tiffinfo={254: 1}))


@pytest.mark.parametrize("format", [*FORMATS, "progressive", "large PNG", "large WEBP", "large progressive"])
@pytest.mark.parametrize("kept", [0.5, 0.9])
def test_a_cut_off_file_is_rejected(format, kept):
    image = photo(size=(3300, 2200)) if "large" in format else SMALL
    options = {"progressive": "progressive" in format, "compress_level": 1, "method": 0, "speed": 10}
    data = saved(image, format.split()[-1].replace("progressive", "JPEG"), **options)
    with pytest.raises(Rejected, match="cut off") as caught:
        decode(data[: int(len(data) * kept)])
    assert caught.value.kind == "damaged"


@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}, {"progressive": True}])
def test_a_cut_off_jpeg_is_rejected_even_with_its_end_marker_put_back(options):
    data = saved(photo(), **options)
    with pytest.raises(Rejected, match="pixels are missing"):
        decode(data[: len(data) // 2] + b"\xff\xd9")


@pytest.mark.parametrize("progressive", [False, True])
def test_quirks_that_cost_no_pixel_are_forgiven(progressive):
    data = saved(SMALL, progressive=progressive)
    stray = data.replace(b"\xff\xda", b"\0\0\0\xff\xda", 1)
    for quirky in (data[:-2], data + b"\0\0\0\x18ftypmp42" + b"\xff\xda" * 500, stray):
        assert difference(decode(quirky).image, decode(data).image) == 0


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom", "a video"),
        (b"\0\0\0\x14ftypqt  \0\0\0\0qt  ", "a video"),
        (b"\x1aE\xdf\xa3\x01", "a video"),
        (b'<?xml version="1.0"?><svg/>', "an SVG"),
        (b"<html>Not found</html>", "is not a JPEG"),
    ],
)
def test_what_is_no_picture_is_named(data, reason):
    with pytest.raises(Rejected, match=reason) as caught:
        probe(data)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.kind, str(copy)) == ("unsupported", str(caught.value))


def test_a_rendition_holds_no_metadata():
    data = saved(SMALL, exif=camera_exif(), icc_profile=ADOBE_RGB, comment=b"secret", xmp=b"<x>secret</x>")
    for image in (decode(data).image, Image.open(io.BytesIO(data))):
        assert [name for name, _ in Image.open(io.BytesIO(encode_rendition(image))).applist] == ["APP0"]


def test_exif_is_found_wherever_a_png_keeps_it():
    plain, exif = saved(SMALL, "PNG"), camera_exif(main={0x112: 6})
    after_pixels = plain[:-12] + png_chunk(b"eXIf", exif[6:]) + plain[-12:]
    text = b"Raw profile type exif\0\nexif\n  %d\n%s\n" % (len(exif), exif.hex().encode())
    for data in (after_pixels, plain[:33] + png_chunk(b"tEXt", text) + plain[33:]):
        facts, _ = read_photo(data)
        assert (facts.make, facts.width, facts.height) == ("Canon", 128, 192)


TINY = [saved(photo(size=(48, 32)), format, exif=camera_exif()) for format in FORMATS]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(TINY), st.lists(st.tuples(st.integers(0, 900), st.integers(0, 255)), max_size=4))
def test_a_damaged_file_is_read_or_rejected(data, changes):
    data = bytearray(data)
    for at, value in changes:
        data[at % len(data)] = value
    try:
        facts, image = read_photo(bytes(data))
    except Rejected as error:
        assert error.reason
    else:
        assert image.mode == "RGB" and facts.width > 0
