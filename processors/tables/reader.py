"""The one reader of CSV and JSON Lines. It streams, finds columns by their usual names, and survives a bad row."""

import csv
import io
import json
import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO, TypeVar

from processors.errors import InputError
from processors.tables.columns import Columns, Names, Renamed
from processors.tables.values import AmbiguousDate

MAX_LINE = 1 << 20
MAX_TITLE_LINES = 30
SEPARATORS = ",;\t|"
# How databases, R, pandas and spreadsheets write a missing value.
MISSING = frozenset({"null", "\\n", "na", "n/a", "#n/a", "nan", "nat"})
_SAMPLE_BYTES = 1 << 20
_UNDECODED = re.compile("[\ud800-\udfff]")

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    values: dict[str, Any]
    """By our name for the column: a CSV cell as written, or a JSON value. A column that the file lacks is left out."""
    fault: str | None = None
    """Why the row could not be read."""
    typed: bool = False
    """Whether the row is JSON, which can tell null from empty."""

    def text(self, column: str) -> str | None:
        """The cell without surrounding space, or None if it is empty. Raises InputError for a row with a fault."""
        if self.fault:
            raise InputError(f"line {self.line}: {self.fault}")
        value = self.values.get(column)
        return None if value is None else str(value).strip() or None

    def parse(self, column: str, parser: Callable[..., T], *options: Any) -> T | None:
        """The cell read by a function of `processors.tables.values`, or None if it is empty or marked as missing."""
        text = self.text(column)
        try:
            return None if text is None or text.lower() in MISSING else parser(text, *options)
        except ValueError as error:
            option = ", or give --day-first or --month-first" if isinstance(error, AmbiguousDate) else ""
            raise InputError(f"line {self.line}: {column}: {error}{option}") from None


def read_table(
    path: str | Path,
    columns: Columns,
    required: Sequence[str] = (),
    encoding: str | None = None,
    renamed: Renamed | None = None,
    unused: Callable[[str], None] = lambda name: None,
) -> Iterator[Row]:
    """Yield each row that is not empty. The path "-" is stdin. `unused` gets the names of columns that are not read."""
    names = Names(columns, required, renamed or {}, unused)
    # Buffered so that the sample can be looked at without being consumed, also from a pipe.
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as source:
        raw = io.BufferedReader(source, _SAMPLE_BYTES)  # type: ignore[type-var]
        try:
            file = io.TextIOWrapper(raw, encoding or _encoding(raw.peek()), "surrogateescape", newline="")
            lines = _lines(file)
            head = list(islice(lines, MAX_TITLE_LINES + 1))
            if not head:
                raise InputError("the file is empty")
            head[0] = head[0].lstrip("\ufeff")
            start = "".join(head).lstrip()
            if start.startswith(("PK\x03\x04", "%PDF")) or "\0" in head[0] or re.match(r"\[\s*\{|\{\s*\n", start):
                raise InputError("this is not CSV or JSON Lines; save it as one of them")
            read = _json_rows if start.startswith("{") else _csv_rows
            yield from read(head, lines, names)
        except (InputError, LookupError, UnicodeError) as error:
            raise InputError(f"{path}: {error}") from None


def _encoding(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    whole_lines = sample[: sample.rfind(b"\n")] if len(sample) == _SAMPLE_BYTES else sample
    best = from_bytes(whole_lines, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
    return best.encoding if best else "utf_8"


def _lines(file: TextIO) -> Iterator[str]:
    """Lines cut just past MAX_LINE, so that one without end cannot fill the memory."""
    while line := file.readline(MAX_LINE + 1):
        rest = line
        while len(rest) > MAX_LINE and not rest.endswith(("\n", "\r")):
            rest = file.readline(MAX_LINE + 1)
        yield line


def _json_rows(head: list[str], rest: Iterator[str], names: Names) -> Iterator[Row]:
    find = lru_cache(maxsize=64)(names.use)
    for number, line in enumerate(chain(head, rest), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if fault := _line_fault(line) or (None if isinstance(record, dict) else "not a JSON object on one line"):
            yield Row(number, {}, fault)
        else:
            cells = list(record.values())
            yield Row(number, {ours: cells[place] for ours, place in find(tuple(record)).items()}, typed=True)
    names.check_renamed()


def _line_fault(line: str) -> str | None:
    if len(line) > MAX_LINE:
        return f"longer than {MAX_LINE:,} characters"
    return "not valid text; save the file as UTF-8" if _UNDECODED.search(line) else None


def _find_header(head: list[str], names: Names) -> tuple[int, str, list[str]]:
    """The line and separator that name the most known columns; of equals, the first."""
    candidates = [
        (index, separator, next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), []))
        for index, line in enumerate(head)
        for separator in SEPARATORS
    ]

    def fit(cells: list[str]) -> tuple[bool, int, bool]:
        found = names.find(cells)
        return not names.missing(found), len(found), len(cells) > 1

    index, separator, header = max(candidates, key=lambda candidate: fit(candidate[2]))
    found = names.find(header)
    if missing := names.missing(found) or ("" if found else " or ".join(map(repr, names.columns))):
        advice = "the first rows must hold a header, and --column OURS=THEIRS takes another name"
        raise InputError(f"found no column named {missing}; {advice}")
    for ours, place in found.items():
        if [name.strip().casefold() for name in header].count(header[place].strip().casefold()) > 1:
            raise InputError(f"line {index + 1}: two columns are named {ours!r}; rename one")
    return index, separator, header


def _csv_rows(head: list[str], rest: Iterator[str], names: Names) -> Iterator[Row]:
    index, separator, header = _find_header(head, names)
    places, width = names.use(header), len(header)
    spaced = f"{separator} " in head[index]
    for number, cells, fault in _records(chain(head[index + 1 :], rest), index + 2, separator, spaced):
        if fault:
            yield Row(number, {}, fault)
        elif width > 1 and "".join(cells[width:]).strip():
            yield Row(
                number, {}, f"{len(cells)} cells under {width} columns; put quotes around text with {separator!r}"
            )
        elif "".join(cells).strip() and (width == 1 or cells != header):  # Joined exports repeat their header.
            if width == 1 and len(cells) > 1:
                cells = [separator.join(cells).rstrip(separator)]
            yield Row(number, {ours: cells[place] if place < len(cells) else "" for ours, place in places.items()})


def _records(
    lines: Iterator[str], number: int, separator: str, spaced: bool
) -> Iterator[tuple[int, list[str], str | None]]:
    """Each record with its first line's number. A stray quote costs its own line: those it swallowed are read again."""
    again: deque[str] = deque()
    taken: list[str] = []

    def take() -> str:
        taken.append(again.popleft() if again else next(lines))
        return taken[-1]

    while True:
        try:
            for cells in csv.reader(iter(take, None), delimiter=separator, skipinitialspace=spaced, strict=True):
                yield number, cells, _line_fault("".join(taken))
                number += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            too_long = "limit" in str(error) and len(taken) == 1
            yield number, [], "a cell is too long" if too_long else "a quotation mark is not closed, or not doubled"
            number += 1
            again.extendleft(reversed(taken[1:]))
            taken.clear()
