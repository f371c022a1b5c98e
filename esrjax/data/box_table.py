"""The columns of a table that name an image or give a box, and tables of boxes alone."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from esrjax._base.errors import InputError, blaming
from esrjax.data.images import is_image
from esrjax.data.paths import find_images
from esrjax.data.sheets import Sheet, as_text_cell, read_sheet, table_bytes
from esrjax.data.text import is_number, written
from esrjax.geometry.boxes import Box, as_box

_IMAGE = "image imagename imagepath imagefile img imgname imgpath file filename filepath path photo"
_MAYBE_IMAGE = "name imageid id specimen"

_LEFT, _TOP, _WIDTH, _HEIGHT = "left xmin minx x", "top ymin miny y", "width w", "height h"
_FROM_CORNERS = np.eye(4)
_FROM_CORNER = np.kron([[1, 1], [0, 1]], np.eye(2))
_FROM_CENTRE = np.kron([[1, 1], [-0.5, 0.5]], np.eye(2))
_OF_A_BOX = ".*(box|bb|rect|roi|face)"
# What the four names end in, what they begin with, and the matrix that makes a box of the values.
_LAYOUTS = [
    ((_LEFT, _TOP, "right xmax maxx", "bottom ymax maxy"), ".*", _FROM_CORNERS),
    (
        (
            "cx xc xcenter centerx xcentre centrex",
            "cy yc ycenter centery ycentre centrey",
            _WIDTH,
            _HEIGHT,
        ),
        ".*",
        _FROM_CENTRE,
    ),
    ((_LEFT, _TOP, _WIDTH, _HEIGHT), ".*", _FROM_CORNER),
    (("x1", "y1", "x2", "y2"), _OF_A_BOX, _FROM_CORNERS),
    (("x0", "y0", "x1", "y1"), _OF_A_BOX, _FROM_CORNERS),
    (("x1 x0", "y1 y0", _WIDTH, _HEIGHT), _OF_A_BOX, _FROM_CORNER),
]


class BoxColumns(NamedTuple):
    columns: list[int]
    to_box: np.ndarray

    def values(self, sheet: Sheet) -> np.ndarray:
        blank = np.isnan(values := sheet.numbers(self.columns))
        for line in np.compress(blank.any(axis=1) & ~blank.all(axis=1), sheet.lines):
            raise InputError(f"line {line} has only a part of a box.")
        with np.errstate(invalid="ignore"):  # An infinite side is refused later, by its row.
            return values @ self.to_box


def box_columns(sheet: Sheet) -> BoxColumns | None:
    """Four columns with one beginning, such as `bbox_`, or with none."""
    found: dict[str, BoxColumns] = {}
    for parts, beginning, to_box in _LAYOUTS:
        pattern = re.compile(f"({beginning})(?:{parts[2].replace(' ', '|')})")
        for prefix in (match[1] for match in map(pattern.fullmatch, sheet.keys) if match):
            named = (sheet.column(*(prefix + end for end in part.split())) for part in parts)
            if len(columns := [column for column in named if column is not None]) == 4:
                found.setdefault(prefix, BoxColumns(columns, to_box))
    if len(found) > 1:
        found.pop("", None)  # Then a bare width and height are the image's.
    if len(found) > 1:
        raise InputError(f"the columns give a box for each of {' and '.join(found)}. Keep one.")
    return next(iter(found.values()), None)


def image_column(sheet: Sheet) -> int:
    """By its name or, failing a sure one, by what it holds."""
    first = sheet.rows[0][: len(sheet.header)]
    choices = [
        sheet.column(*_IMAGE.split()),
        *(place for place, cell in enumerate(first) if is_image(Path(cell))),
        sheet.column(*_MAYBE_IMAGE.split()),
        None if is_number(first[0].replace(",", ".") or "0") else 0,
    ]
    if (column := next((choice for choice in choices if choice is not None), None)) is None:
        raise InputError("no column names the images. Add one called `image`.")
    return column


def _read(path: Path) -> tuple[Sheet, list[int], list[tuple[str, Box]]]:
    """The table, the columns that were understood, and each row's image and box."""
    expected = "the columns image, left, top, right and bottom"
    sheet = read_sheet(path, lambda sheet: bool(box_columns(sheet)), expected)
    image, box, rows = image_column(sheet), box_columns(sheet), []
    assert box is not None
    for line, name, values in zip(sheet.lines, sheet.texts(image), box.values(sheet).tolist()):
        with blaming(f"line {line} ({name})"):
            rows.append((name, as_box(values)))
    return sheet, [image, *box.columns], rows


def read_box_table(path: Path) -> list[tuple[str, Box]]:
    """The image that each row names, and its box."""
    with blaming(path):
        return _read(path)[2]


def updated_box_table(path: Path, boxes: Sequence[tuple[Path, Box]]) -> bytes:
    """The table at `path`, if there is one, with these boxes in place of their images' rows."""
    header, rows = ["image", "left", "top", "right", "bottom"], []
    if path.exists():
        with blaming(path):
            sheet, understood, old = _read(path)
            images = find_images([name for name, _ in old], path.parent)
        others = [column for column in range(len(sheet.header)) if column not in understood]
        replaced = {image for image, _ in boxes}
        header += [sheet.header[column] for column in others]
        rows = [
            [as_text_cell(name), *map(written, box), *(row[column] for column in others)]
            for (name, box), image, row in zip(old, images, sheet.rows)
            if image not in replaced
        ]
    blanks = [""] * (len(header) - 5)
    rows += [[as_text_cell(image.name), *map(written, box), *blanks] for image, box in boxes]
    return table_bytes([header, *rows])
