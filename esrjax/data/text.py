"""Text, and the numbers in it as people and spreadsheets write them."""

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from charset_normalizer import from_bytes

from esrjax._base.errors import InputError

MAX_ANNOTATION_BYTES = 1 << 30
_BLANKS = dict.fromkeys(["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"], "nan")
_GROUPING = re.compile(r"(?<=\d)[ '’](?=\d{3}\b)")


def read_text(path: Path) -> str:
    """With a line feed at the end of each line."""
    if path.stat().st_size > MAX_ANNOTATION_BYTES:
        raise InputError("an annotation file may hold at most 1 GiB. Split it.")
    found = from_bytes(
        path.read_bytes(),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
        # Annotations are not prose, so judging how well they read is slow and refuses good files.
        steps=1,
        chunk_size=64,
        threshold=10.0,
    ).best()
    if found is None or "\0" in (text := str(found)):
        raise InputError("this is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}.") from None


@contextmanager
def understanding(kind: str) -> Iterator[None]:
    """Around code that takes a parsed document to have the fields of its `kind`."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"this is not {kind}: a field is missing or wrong ({error!r}).") from None


def stated_size(fields: dict[str, Any], *names: str) -> tuple[int, int] | None:
    """An image's width and height, unless a tool has left them out or at zero."""
    width, height = (round(float(fields.get(name) or 0)) for name in names)
    return (width, height) if min(width, height) > 0 else None


def numbers(
    cells: Sequence[str], place: Callable[[int], str], *, semicolons: bool = False
) -> np.ndarray:
    """The numbers in cells that are written alike, with NaN for a blank one.

    `place` names a cell for a message. A table is split by `semicolons` where commas are decimal.
    """
    if not semicolons:
        with suppress(ValueError):
            return np.array(cells, float)
    text = unicodedata.normalize("NFKC", "\0".join(cells)).lower().replace("−", "-")
    if any(mark in text for mark in " '’"):
        text = _GROUPING.sub("", text)
    plain = _with_decimal_points(text, cells, place, semicolons).split("\0")[: len(cells)]
    plain = list(map(_BLANKS.get, plain, plain))
    with suppress(ValueError):
        return np.array(plain, float)
    bad = next(index for index, cell in enumerate(plain) if not is_number(cell))
    raise InputError(f"{place(bad)}: {cells[bad][:40]!r} is not a number written like the others.")


def is_number(cell: str) -> bool:
    with suppress(ValueError):
        float(cell)
        return True
    return False


def _with_decimal_points(
    text: str, cells: Sequence[str], place: Callable[[int], str], semicolons: bool
) -> str:
    """Tell the decimal mark from the thousands separator, by the cells that can be only one."""

    def could_group(mark: str) -> bool:
        # No coordinate reaches 20,000, and no group follows a lone zero.
        other = r"(?!\d{3}(?!\d))|(?<=\d{3}.)|(?<=[2-9]\d.)|(?<!\d.)|(?<=(?<!\d)0.)"
        return not re.search(rf"{re.escape(mark)}(?:{other})", text)

    marks = [mark for mark in ",." if mark in text]
    decimal = [mark for mark in marks if not could_group(mark)]
    if not decimal and len(marks) == 2:
        decimal = re.findall(r"[.,]\d{3}([.,])", text)[:1]
    usual = "," if semicolons else "."
    if not decimal and marks not in ([], [usual]):
        first = text.count("\0", 0, text.index("." if semicolons else ","))
        raise InputError(
            f"{place(first)}: {cells[first]!r} could have a decimal mark or a thousands separator. "
            "Save numbers with no grouping, a decimal point, and commas between them."
        )
    if (decimal or [usual]) == ["."]:
        return text.replace(",", "")
    return (text if "." in decimal else text.replace(".", "")).replace(",", ".")


def read_points(text: str, first_line: int = 1) -> np.ndarray:
    """Lines of `x y`. A `#` begins a comment."""
    cells = text.split()
    if len(cells) == 2 * (text.strip().count("\n") + 1):  # Several times as fast.
        with suppress(ValueError):
            return np.array(cells, float).reshape(-1, 2)
    cells, lines = [], []
    for number, line in enumerate(text.split("\n"), first_line):
        if not (line := line.partition("#")[0].replace('"', "").strip(" \t\x1a\xa0,;")):
            continue
        pair = re.split(r",?[\s;]+", line)
        if len(pair := pair if len(pair) > 1 else line.split(",")) != 2:
            raise InputError(f"line {number} should be a point, x and y: {line[:60]!r}.")
        cells += pair
        lines.append(number)
    return numbers(cells, lambda index: f"line {lines[index // 2]}").reshape(-1, 2)


def written(value: float, missing: str = "NA") -> str:
    """A coordinate to a ten-thousandth of a pixel."""
    return missing if math.isnan(value) else f"{value + 0:.4f}".rstrip("0").rstrip(".")
