"""Boxes in a CSV file: `image,left,top,right,bottom`, a row for each object."""

from pathlib import Path

from esrjax.data.boxes import Box, as_box
from esrjax.data.text import Table, from_text_cell, read_table
from esrjax.errors import InputError, blaming

IMAGE_COLUMNS = (
    "image",
    "imagename",
    "imagepath",
    "file",
    "filename",
    "path",
    "photo",
    "name",
    "id",
)
_LEFT, _TOP = ("left", "xmin", "x"), ("top", "ymin", "y")
_CORNERS = (_LEFT, _TOP, ("right", "xmax"), ("bottom", "ymax"))
_CORNER_AND_SIZE = (_LEFT, _TOP, ("width", "w"), ("height", "h"))


def _columns(table: Table, layout: tuple[tuple[str, ...], ...]) -> list[int]:
    found = [column for names in layout if (column := table.column(*names)) is not None]
    return found if len(found) == len(layout) else []


def box_columns(table: Table) -> list[int]:
    """The four columns of a box, or none."""
    return _columns(table, _CORNERS) or _columns(table, _CORNER_AND_SIZE)


def boxes_of(table: Table) -> list[Box]:
    """Each row's box, from columns that are named as corners or as a corner and a size."""
    corners = _columns(table, _CORNERS)
    values = table.numbers(box_columns(table))
    boxes = []
    for (line, _), name, (left, top, x, y) in zip(table.rows, image_names(table), values):
        with blaming(f"line {line} ({name})"):
            boxes.append(as_box((left, top, x, y) if corners else (left, top, left + x, top + y)))
    return boxes


def read_box_table(path: Path) -> list[tuple[str, Box]]:
    """The image that each row names, and its box."""
    with blaming(path):
        table = read_table(
            path,
            lambda table: bool(box_columns(table)) and table.column(*IMAGE_COLUMNS) is not None,
            "the columns image, left, top, right and bottom",
        )
        if not table.rows:
            raise InputError("there is no box under the header.")
        return list(zip(image_names(table), boxes_of(table)))


def image_names(table: Table) -> list[str]:
    column = table.column(*IMAGE_COLUMNS) or 0
    return [from_text_cell(row[column]) for _, row in table.rows]
