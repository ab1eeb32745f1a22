"""What a photo's file says about it, read in the one pass that also decodes it."""

from PIL import Image

from processors.images.decode import decode
from processors.images.exif import Exif, read_exif
from processors.images.fingerprint import fingerprint
from processors.settings import DEFAULT_LIMITS, ImageLimits


class Facts(Exif):
    format: str
    """jpeg, png, gif, webp, heic, avif or tiff, judged by content."""
    width: int
    """Of the upright original."""
    height: int
    fingerprint: str
    """Compare two with `same_picture`."""


def read_photo(data: bytes, limits: ImageLimits = DEFAULT_LIMITS) -> tuple[Facts, Image.Image]:
    """The facts, and the upright picture at the size of a rendition. Raises `Rejected` with the reason."""
    picture = decode(data, limits)
    facts = Facts(
        **dict(read_exif(picture.tags)),
        format=picture.format,
        width=picture.width,
        height=picture.height,
        fingerprint=fingerprint(picture.image),
    )
    return facts, picture.image
