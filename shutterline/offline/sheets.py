"""Contact sheets: one HTML file that holds its own pictures and styles, and runs no script."""

import base64
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from PIL import Image

from shutterline.output import printable

THUMBNAIL_SIDE = 320


@dataclass(frozen=True)
class Tile:
    picture: bytes | None
    """A JPEG from `thumbnail`, or None for a file that could not be read."""
    title: str
    lines: Sequence[str] = ()
    badge: str = ""
    """A word or number on the picture, such as its score."""
    highlight: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    tiles: Iterable[Tile] = ()
    """Read once, while the file is written."""
    note: str = ""
    table: Sequence[Sequence[object]] = ()
    """Rows, of which the first is the header."""
    figures: Sequence[bytes] = ()
    """SVG documents, such as curves."""
    sides: Mapping[str, Sequence[Tile]] = field(default_factory=dict)
    """Sets of tiles to compare, each under its title."""


def thumbnail(image: Image.Image) -> bytes:
    small, out = image.copy(), io.BytesIO()
    small.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR)
    small.save(out, "JPEG", quality=80)
    return out.getvalue()


def write_sheet(path: str | os.PathLike[str], title: str, sections: Iterable[Section], note: str = "") -> None:
    import jinja2

    templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"base64": lambda data: base64.b64encode(data).decode(), "text": printable}
    template = templates.from_string(files(__package__).joinpath("sheet.html").read_text("utf-8"))
    with open(path, "w", encoding="utf-8") as out:
        out.writelines(template.generate(title=title, note=note, sections=sections))
