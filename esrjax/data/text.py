"""What the text formats share: numbers, and tables as spreadsheets save them."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from esrjax._base.errors import InputError

MAX_ANNOTATION_BYTES = 1 << 30
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_PLAIN_POINT = re.compile(r"-?[0-9]+(?:\.[0-9]+)? -?[0-9]+(?:\.[0-9]+)?")
_TITLE_LINES = 30
_SUMMARIES = ("total", "totals", "grandtotal", "sum", "mean", "average")


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_ANNOTATION_BYTES:
        raise InputError("an annotation file may hold at most 1 GiB. Split it.")
    return path.read_bytes()


def read_text(path: Path) -> str:
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text. Save it again as UTF-8.") from None
    if "\0" in text:
        raise InputError("this is binary data or UTF-16. Save it as UTF-8 text.")
    return text


def number_reader(cells: Iterable[str]) -> Callable[[str], float]:
    """A parser for the numbers of one file, whose `cells` show what a comma in one means."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    has_points = any("." in cell for cell in marked)
    has_decimal_commas = not has_points and not all(map(_GROUPED.fullmatch, marked))

    def read(cell: str) -> float:
        if _NUMBER.fullmatch(cell):
            return float(cell)
        text = cell.replace("−", "-")
        if text.lower() in MISSING:
            return math.nan
        if has_decimal_commas:
            text = text.replace(",", ".")
        elif _GROUPED.fullmatch(text):
            if not has_points:
                raise InputError(
                    f"{cell!r} could have a decimal comma or a thousands separator. "
                    "Save numbers with a decimal point and no grouping."
                )
            text = text.replace(",", "")
        if not _NUMBER.fullmatch(text):
            raise InputError(f"{cell[:40]!r} is not a number written like the others in the file.")
        return float(text)

    return read


def read_points(lines: Sequence[tuple[int, str]]) -> np.ndarray:
    """Numbered lines of `x y`."""
    if all(_PLAIN_POINT.fullmatch(line) for _, line in lines):  # Several times as fast.
        values = [float(cell) for _, line in lines for cell in line.split()]
        return mark_missing(np.array(values).reshape(-1, 2))
    rows = [(number, _two_cells(line)) for number, line in lines]
    for number, cells in rows:
        if len(cells) != 2:
            raise InputError(f"line {number} should be a point, x and y: {' '.join(cells)[:60]!r}.")
    return mark_missing(np.reshape(Sheet(["x", "y"], rows).numbers([0, 1]), (-1, 2)))


def mark_missing(points: np.ndarray) -> np.ndarray:
    """Morphometric tools write a missing landmark as (-1, -1)."""
    return np.where((points == -1).all(axis=-1, keepdims=True), np.nan, points)


def flip_y(points: np.ndarray, height: int) -> np.ndarray:
    """Between y downward and y upward, either way."""
    return points * (1, -1) + (0, height - 1)


def flip_box(box: np.ndarray, height: int) -> np.ndarray:
    return flip_y(box[[0, 3, 2, 1]].reshape(2, 2), height).ravel()


def _two_cells(line: str) -> list[str]:
    cells = re.split(r",?[\s;]+", line)
    return cells if len(cells) > 1 else line.split(",")


def written(value: float, missing: str = "NA") -> str:
    """A coordinate to a ten-thousandth of a pixel."""
    return missing if math.isnan(value) else f"{value + 0:.4f}".rstrip("0").rstrip(".")


@dataclass(frozen=True)
class Sheet:
    """A header, and the rows under it with their line numbers. Cells are stripped."""

    header: list[str]
    rows: list[tuple[int, list[str]]]

    def column(self, *names: str) -> int | None:
        """The place of the first of `names` that the header has, in any letter case."""
        keys = [column_key(cell) for cell in self.header]
        for name in names:
            if keys.count(name) > 1:
                raise InputError(f"two columns are called {name!r}. Remove or rename one.")
            if name in keys:
                return keys.index(name)
        return None

    def numbers(self, columns: Sequence[int]) -> list[list[float]]:
        read = number_reader(row[column] for _, row in self.rows for column in columns)
        values: list[list[float]] = []
        for line, row in self.rows:
            try:
                values.append([read(row[column]) for column in columns])
            except InputError as error:
                raise InputError(f"line {line}: {error}") from None
        return values


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def read_table(path: Path, is_header: Callable[[Sheet], bool], expected: str) -> Sheet:
    """Find the header under any title lines, and with it the separator."""
    lines = io.StringIO(read_text(path), newline="").readlines()
    try:
        for first, line in enumerate(lines[:_TITLE_LINES]):
            for separator in ",;\t|":
                header = [cell.strip() for cell in next(_records([line], separator), [])]
                if is_header(Sheet(header, [])):
                    return Sheet(header, _rows(lines, first + 1, separator, header))
    except csv.Error as error:
        raise InputError(f"not a readable table: {error}.") from None
    raise InputError(f"found no header row with {expected}.")


def _records(lines: list[str], separator: str) -> "csv._reader":  # type: ignore[name-defined]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(
    lines: list[str], first: int, separator: str, header: list[str]
) -> list[tuple[int, list[str]]]:
    reader, rows = _records(lines[first:], separator), []
    named = max(place for place, name in enumerate(header) if name) + 1
    for record in reader:
        line, row = first + reader.line_num, [cell.strip() for cell in record]
        if not any(row) or row == header or (row[0].startswith("#") and not any(row[1:])):
            continue
        if len(row) < named or any(row[len(header) :]):
            raise InputError(f"line {line} has {len(row)} cells, but the header has {named}.")
        rows.append((line, row))
    while rows and column_key(rows[-1][1][0]) in _SUMMARIES:
        rows.pop()
    return rows


def table_bytes(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode("utf-8-sig")


def as_text_cell(text: str) -> str:
    """Keep a spreadsheet from running `text` as a formula."""
    return "'" + text if text.startswith(tuple("=+-@\t\r'")) else text


def from_text_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and as_text_cell(cell[1:]) == cell else cell
