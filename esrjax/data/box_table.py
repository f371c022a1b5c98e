"""Boxes in a CSV file: `image,left,top,right,bottom`, a row for each object."""

from collections.abc import Sequence
from pathlib import Path

from esrjax._base.errors import InputError, blaming
from esrjax.data.paths import ImageFinder
from esrjax.data.text import Sheet, as_text_cell, from_text_cell, read_table, table_bytes, written
from esrjax.geometry.boxes import Box, as_box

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


def _columns(table: Sheet, layout: tuple[tuple[str, ...], ...]) -> list[int]:
    found = [column for names in layout if (column := table.column(*names)) is not None]
    return found if len(found) == len(layout) else []


def box_columns(table: Sheet) -> list[int]:
    """The four columns of a box, or none."""
    return _columns(table, _CORNERS) or _columns(table, _CORNER_AND_SIZE)


def boxes_of(table: Sheet) -> list[Box]:
    """Each row's box, from columns that are named as corners or as a corner and a size."""
    corners = _columns(table, _CORNERS)
    values = table.numbers(box_columns(table))
    boxes = []
    for (line, _), name, (left, top, x, y) in zip(table.rows, image_names(table), values):
        with blaming(f"line {line} ({name})"):
            boxes.append(as_box((left, top, x, y) if corners else (left, top, left + x, top + y)))
    return boxes


def _table_of_boxes(path: Path) -> Sheet:
    return read_table(
        path,
        lambda table: bool(box_columns(table)) and table.column(*IMAGE_COLUMNS) is not None,
        "the columns image, left, top, right and bottom",
    )


def read_box_table(path: Path) -> list[tuple[str, Box]]:
    """The image that each row names, and its box."""
    with blaming(path):
        if not (table := _table_of_boxes(path)).rows:
            raise InputError("there is no box under the header.")
        return list(zip(image_names(table), boxes_of(table)))


def updated_box_table(path: Path, boxes: Sequence[tuple[Path, Box]]) -> bytes:
    """The table at `path`, if there is one, with these boxes in place of their images' rows."""
    header, rows = ["image", "left", "top", "right", "bottom"], []
    if path.exists():
        with blaming(path):
            table, find = _table_of_boxes(path), ImageFinder(path.parent)
            others = sorted(
                {*range(len(table.header))} - {*box_columns(table), table.column(*IMAGE_COLUMNS)}
            )
            replaced = {image for image, _ in boxes}
            header += [table.header[column] for column in others]
            rows = [
                [as_text_cell(name), *map(written, box), *("".join(row[c : c + 1]) for c in others)]
                for name, box, (_, row) in zip(image_names(table), boxes_of(table), table.rows)
                if find(name) not in replaced
            ]
    blanks = [""] * (len(header) - 5)
    rows += [[as_text_cell(image.name), *map(written, box), *blanks] for image, box in boxes]
    return table_bytes([header, *rows])


def image_names(table: Sheet) -> list[str]:
    column = table.column(*IMAGE_COLUMNS) or 0
    return [from_text_cell(row[column]) for _, row in table.rows]
