import subprocess
import sys

import pytest
from PIL import Image

from processors.images.decode import Rejected, decode, probe
from processors.settings import ImageLimits
from tests.pictures import black_png, grey_jpeg, photo, saved

# Reads one file with 400 MB of memory to spare, a fraction of what its pixels would take.
UNDER_A_CAP = """
import resource, sys, psutil, pyvips
from processors.images.facts import read_photo
from processors.images.decode import Rejected
data = sys.stdin.buffer.read()
cap = psutil.Process().memory_info().data + 400 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
try:
    facts, _ = read_photo(data)
    print(facts.width, facts.height)
except Rejected as error:
    print(error.kind)
"""


def _resized_gif(side):
    data = saved(Image.new("P", (1, 1)), "GIF")
    return data[:6] + side.to_bytes(2, "little") * 2 + data[10:]


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
@pytest.mark.parametrize(
    ("make", "outcome"),
    [
        (lambda: grey_jpeg(16_320, 12_240), "16320 12240"),
        (lambda: black_png(16_320, 12_240), "16320 12240"),
        (lambda: grey_jpeg(20_000, 20_000), "too_large"),
        (lambda: black_png(60_000, 60_000, rows=1), "too_large"),
        (lambda: black_png(1, 200_000_000, rows=1), "too_large"),
        (lambda: _resized_gif(15_000), "too_large"),
        (lambda: _resized_gif(65_000), "too_large"),
    ],
    ids=["200 MP JPEG", "200 MP PNG", "400 MP JPEG", "huge PNG", "thread", "GIF", "huge GIF"],
)
def test_large_pictures_under_a_memory_cap(make, outcome):
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP], input=make(), capture_output=True, check=True)
    assert done.stdout.decode().strip() == outcome


@pytest.mark.parametrize("limit", ["max_bytes", "max_pixels", "max_unpacked_pixels", "max_side"])
def test_each_limit_is_checked_from_the_headers_and_named(limit):
    with pytest.raises(Rejected, match="limit is 100") as caught:
        probe(saved(photo(), "TIFF")[:1000], ImageLimits(**{limit: 100}))
    assert caught.value.kind == "too_large"


def test_endless_progressive_passes_are_refused():
    data = saved(photo(), progressive=True)
    with pytest.raises(Rejected, match="progressive passes"):
        decode(data[:-2] + data[data.rindex(b"\xff\xda") : -2] * 100 + data[-2:])


def test_endless_headers_are_refused():
    data = saved(photo())
    with pytest.raises(Rejected, match="headers"):
        probe(data[:2] + b"\xff\xfe\0\x02" * 1_000_000 + data[2:])
