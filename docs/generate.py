"""Writes the parts of the docs that come from the code: the event schemas and the table of settings."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, SecretStr

from shutterline.settings import Settings
from streams.pipeline import TOPICS

DOCS = Path(__file__).parent
MARK = "<!-- The table below is written by `make schemas`. -->\n"


def _rows(record: type[BaseModel], path: str = "") -> Iterator[str]:
    for name, field in record.model_fields.items():
        default = field.get_default(call_default_factory=True)
        if isinstance(default, BaseModel):
            yield from _rows(type(default), f"{path}{name}.")
            continue
        plain = default.get_secret_value() if isinstance(default, SecretStr) else default
        shown = "" if plain in (None, "") or isinstance(plain, dict) else f"`{json.dumps(plain)}`"
        yield f"| `{path}{name}` | {shown} | {' '.join((field.description or '').split())} |\n"


def generated() -> dict[Path, str]:
    files = {}
    for kind in {kind for topic in TOPICS for kind in topic.types}:
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | kind.model_json_schema()
        if "revision" in kind.model_fields and "timestamp" in (kind.model_fields["revision"].description or ""):
            schema["required"].remove("revision")
        name = kind.model_fields["type"].default
        files[DOCS / "schemas" / f"{name}.json"] = json.dumps(schema, indent=2) + "\n"
    page = DOCS / "settings.md"
    table = "| Setting | Default | Meaning |\n|---|---|---|\n" + "".join(_rows(Settings))
    files[page] = f"{page.read_text().partition(MARK)[0]}{MARK}\n{table}"
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
