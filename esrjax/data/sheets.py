"""Tables as spreadsheets and scripts save them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Self

import numpy as np

from esrjax._base.errors import InputError
from esrjax.data.text import numbers, read_text

_TITLE_LINES = 30
_UNITS = ("", "px", "pixel", "pixels", "unit", "units")
_SUMMARIES = ("total", "totals", "grandtotal", "sum", "mean", "average")
_RISKY_STARTS = tuple("=+-@\t\r'")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?")


@dataclass(frozen=True)
class Sheet:
    """A header, the rows under it, and their line numbers."""

    header: list[str]
    rows: Sequence[list[str]] = ()
    lines: Sequence[int] = ()
    separator: str = ","

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(cell) for cell in self.header]

    def column(self, *names: str) -> int | None:
        """The place of the first of `names` that the header has, however it is punctuated."""
        for name in names:
            if self.keys.count(name) > 1:
                raise InputError(f"two columns are called {name!r}. Remove or rename one.")
            if name in self.keys:
                return self.keys.index(name)
        return None

    def texts(self, column: int) -> list[str]:
        return [from_text_cell(row[column]) for row in self.rows]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """A row for each row, with NaN for a blank cell."""
        pick, width = itemgetter(*columns, 0), len(columns)
        cells = [cell for row in self.rows for cell in pick(row)[:-1]]
        values = numbers(
            cells, lambda at: f"line {self.lines[at // width]}", semicolons=self.separator == ";"
        )
        return values.reshape(len(self.rows), width)

    def only(self, rows: Sequence[int]) -> Self:
        return replace(self, rows=[self.rows[i] for i in rows], lines=[self.lines[i] for i in rows])


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", without_unit(name).lower())


def without_unit(name: str) -> str:
    return re.sub(r"(?i)(\s*[(\[](px|pixels?)[)\]]|(?<=[xy])_px)$", "", from_text_cell(name))


def read_sheet(path: Path, is_header: Callable[[Sheet], bool], expected: str) -> Sheet:
    """Find the header under any title lines, and with it the separator."""
    lines = io.StringIO(read_text(path)).readlines()
    try:
        # Spaces come last, as they split titles too.
        for separators in (",;\t|", " "):
            for first, line in enumerate(lines[:_TITLE_LINES]):
                for separator in separators:
                    header = next(_split([line.removeprefix("#")], separator), [])
                    if is_header(sheet := Sheet([cell.strip() for cell in header])):
                        return _filled(replace(sheet, separator=separator), lines, first + 1)
    except csv.Error as error:
        raise InputError(f"not a readable table: {error}.") from None
    raise InputError(f"found no header row with {expected}.")


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _filled(sheet: Sheet, lines: list[str], first: int) -> Sheet:
    header, reader, rows, places = sheet.header, _split(lines[first:], sheet.separator), [], []
    for record in reader:
        row = list(map(str.strip, record))
        if any(row) and row != header and not (row[0].startswith("#") and not any(row[1:])):
            rows.append(row)
            places.append(first + reader.line_num)  # type: ignore[attr-defined]
    if rows and all(column_key(cell) in _UNITS for cell in rows[0]):
        del rows[0], places[0]
    while rows and column_key(rows[-1][0]) in _SUMMARIES:
        del rows[-1], places[-1]
    if not rows:
        raise InputError("there is no row under the header.")
    named = max(place for place, name in enumerate(header) if name) + 1
    # R, and lists like CelebA's, give the column of the rows' names no cell in the header.
    longer = all(len(row) > named for row in rows) and any(row[named] for row in rows)
    if longer and header[0] and (re.search("[xy]", sheet.keys[0]) or rows[0][0].isdecimal()):
        header, named = ["", *header], named + 1
    for line, row in zip(places, rows):
        if len(row) < named or any(row[len(header) :]):
            raise InputError(f"line {line} has {len(row)} cells, but the header has {named}.")
    return Sheet(header[:named], rows, places, sheet.separator)


def table_bytes(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode("utf-8-sig")


def as_text_cell(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula. A negative number is not one."""
    return "'" + text if text.startswith(_RISKY_STARTS) and not _NEGATIVE.fullmatch(text) else text


def from_text_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_RISKY_STARTS) else cell
