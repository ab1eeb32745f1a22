"""A call honours each field that it is sent, or refuses it by name."""

import json
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

from processors.errors import InputError, explain

Names = Mapping[str, bool]
"""The fields of a query or a form, and whether each may be repeated."""


@cache
def names_of(record: type[BaseModel]) -> Names:
    return {name: get_origin(field.annotation) in (list, tuple) for name, field in record.model_fields.items()}


def _unknown(name: str, known: Collection[str], within: Iterable[object] = ()) -> InputError:
    start = name[:50].lower()
    others = [one for one in known if one != name]
    close = get_close_matches(start, others, 1, 0.7) or [one for one in others if start.startswith(one)]
    advice = f"Did you mean {close[0]}?" if close else f"It takes {', '.join(others) or 'none here'}."
    return InputError(f"{'.'.join(map(str, (*within, name[:200])))}: this call has no such field. {advice}")


def check_names(given: Iterable[tuple[str, object]], known: Names | None = None) -> None:
    """Refuse a name that is repeated and takes one value, or is not among those `known`."""
    seen = set()
    for name, _ in given:
        if known is not None and name not in known:
            raise _unknown(name, known)
        if name in seen and not (known and known[name]):
            raise InputError(f"{name[:200]}: it takes one value, and was given more than once.")
        seen.add(name)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    check_names(pairs)
    return dict(pairs)


def parse_json(body: bytes, shape: TypeAdapter[Any]) -> Any:
    """Validate a body, refusing repeated and unknown names at any depth. On Kafka the same records ignore them."""
    try:
        return shape.validate_python(json.loads(body, object_pairs_hook=_object), extra="forbid")
    except ValidationError as error:
        for fault in error.errors():
            if fault["type"] == "extra_forbidden":
                schema = shape.json_schema()
                records = schema, *schema.get("$defs", {}).values()
                known = dict.fromkeys(name for record in records for name in record.get("properties", ()))
                raise _unknown(str(fault["loc"][-1]), known, fault["loc"][:-1]) from None
        raise InputError(explain(error)) from None
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"The JSON cannot be read: {error}") from None
