"""From any colour space, with or without transparency, to opaque sRGB."""

import io
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

LIGHT_BACKGROUND, DARK_BACKGROUND = (255, 255, 255), (32, 32, 32)
MAX_PROFILE_BYTES = 4 * 2**20


class Space(NamedTuple):
    """A colour space that a file names instead of embedding its profile. The codes are those of ITU-T H.273."""

    primaries: int
    transfer: int


ADOBE_RGB = Space(primaries=-1, transfer=4)  # H.273 has no code for its primaries.
_GAMMA_22, _PQ = 4, 16
# The x, y chromaticities of red, green and blue. All four share the D65 white.
_SRGB = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_PRIMARIES = {
    -1: ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)),
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # Display P3
}


def to_srgb(image: Image.Image, profile: bytes | None, space: Space | None = None) -> Image.Image:
    """An L, LA, RGB, RGBA or CMYK image as RGB. A profile that is broken, or made for another mode, is ignored."""
    alpha = None
    if image.mode in ("LA", "RGBA"):
        image, alpha = image.convert(image.mode[:-1]), image.getchannel("A")
    if isinstance(profile, bytes) and 0 < len(profile) <= MAX_PROFILE_BYTES:
        if transform := _transform(profile, image.mode):
            image = transform.apply(image)
    elif space and image.mode == "RGB" and (space.primaries in _PRIMARIES or space.transfer == _PQ):
        image = _from_space(image, space)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is None or alpha.getextrema() == (255, 255):
        return image
    flat = Image.new("RGB", image.size, _background(image, alpha))
    flat.paste(image, mask=alpha)
    return flat


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> "ImageCmsTransform | None":
    """None where there is nothing to do: sRGB comes under many names, so it is known by what it does to colours."""
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            # Without its one-pixel cache, a transform can be shared between threads.
            ImageCms.Flags.BLACKPOINTCOMPENSATION | ImageCms.Flags.NOCACHE,
        )
    except (ImageCms.PyCMSError, OSError):
        return None
    if mode == "RGB":
        colours = np.linspace(0, 255, 6, dtype=np.uint8)[np.indices((6, 6, 6)).reshape(3, 1, -1).transpose(1, 2, 0)]
        if np.abs(np.asarray(transform.apply(Image.fromarray(colours)), dtype=int) - colours).max() <= 2:
            return None
    return transform


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    columns = np.array([(x, y, 1 - x - y) for x, y in primaries]).T
    matrix: np.ndarray = columns * np.linalg.solve(columns, np.array([0.3127, 0.3290, 0.3583]) / 0.3290)
    return matrix


def _from_space(image: Image.Image, space: Space) -> Image.Image:
    code = np.linspace(0, 1, 256, dtype=np.float32)
    light: NDArray[np.floating]
    if space.transfer == _PQ:
        # SMPTE ST 2084 gives light in units of 10,000 nits. Paper is white at 203; brighter light is rolled off.
        power = code ** (1 / 78.84375)
        light = (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125) * 1e4 / 203
        light = np.where(light < 0.6, light, 0.6 + 0.4 * np.tanh((light - 0.6) / 0.4))
    elif space.transfer == _GAMMA_22:
        light = code**2.2
    else:
        light = np.where(code <= 0.04045, code / 12.92, ((code + 0.055) / 1.055) ** 2.4)
    matrix = np.linalg.solve(_to_xyz(_SRGB), _to_xyz(_PRIMARIES.get(space.primaries, _SRGB))).astype(np.float32)
    linear = np.clip(light[np.asarray(image)] @ matrix.T, 0, 1)
    encoded = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return Image.fromarray((encoded * 255 + 0.5).astype(np.uint8))


def _background(image: Image.Image, alpha: Image.Image) -> tuple[int, int, int]:
    """White, unless much of what borders on the transparency is itself nearly white and would vanish."""
    opacity, grey = np.asarray(alpha, dtype=np.int16), np.asarray(image.convert("L"))
    around = np.pad(opacity, 1, mode="edge")
    border = opacity - np.minimum.reduce([around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]])
    light, dark = border[grey > 215].sum(), border[grey < 70].sum()
    return DARK_BACKGROUND if light > max(dark, border.sum() / 4) else LIGHT_BACKGROUND
