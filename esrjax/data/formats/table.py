"""CSV, with a row for each record and columns that are matched by name."""

import re
from pathlib import Path

import numpy as np

from esrjax._base.errors import InputError, blaming
from esrjax.data.box_table import IMAGE_COLUMNS, box_columns, boxes_of, image_names
from esrjax.data.dataset import Dataset
from esrjax.data.images import image_size
from esrjax.data.paths import ImageFinder, relative_name
from esrjax.data.text import (
    Sheet,
    as_text_cell,
    flip_box,
    flip_y,
    from_text_cell,
    mark_missing,
    read_table,
    table_bytes,
    written,
)

HOLDS = frozenset({"boxes", "landmark names"})
_SPELLINGS = [
    re.compile(r"(?P<name>.*?)(?:[\s_.:-]+|(?<=\d)|^)(?P<axis>[xyzXYZ])"),  # nose_x, 1x, x
    re.compile(r"(?P<axis>[xyzXYZ])(?:[\s_.:-]+|(?=\d))(?P<name>.+)"),  # x1, x_nose
    re.compile(r"(?P<name>.*[a-z])(?P<axis>[XYZ])"),  # noseX
]


def _coordinates(table: Sheet) -> dict[str, list[tuple[str, int]]]:
    """For each landmark's name, its axes and their columns."""
    found: dict[str, list[tuple[str, int]]] = {}
    spelt: dict[str, str] = {}
    of_box = box_columns(table)
    for column, cell in enumerate(table.header):
        cell = re.sub(r"\s*[(\[](px|pixels?)[)\]]$", "", from_text_cell(cell))
        match = next(filter(None, (s.fullmatch(cell) for s in _SPELLINGS)), None)
        if match and column not in of_box and not re.search(r"[,;\t|]", cell):
            name = spelt.setdefault(match["name"].lower(), match["name"])
            found.setdefault(name, []).append((match["axis"].lower(), column))
    return found


def read(path: Path, *, y_up: bool = False) -> Dataset:
    table = read_table(
        path,
        lambda table: table.column(*IMAGE_COLUMNS) is not None and bool(_coordinates(table)),
        "an `image` column and coordinates named like x1, y1 or nose_x, nose_y",
    )
    coordinates = _coordinates(table)
    for name, axes in coordinates.items():
        if sorted(axis for axis, _ in axes) != ["x", "y"]:
            cells = ", ".join(table.header[column] for _, column in axes)
            raise InputError(
                f"the landmark {name!r} needs one x and one y column, but has {cells}."
            )
    numbered = all(re.fullmatch(r"[0-9]{0,9}", name) for name in coordinates)
    names = sorted(coordinates, key=lambda name: int(name or 0)) if numbered else list(coordinates)
    columns = [column for name in names for _, column in sorted(coordinates[name])]
    points = mark_missing(np.reshape(table.numbers(columns), (len(table.rows), len(names), 2)))
    boxes = np.reshape(boxes_of(table), (-1, 4)) if box_columns(table) else None

    find, images = ImageFinder(path.parent), []
    for index, ((line, _), name) in enumerate(zip(table.rows, image_names(table))):
        with blaming(f"line {line}"):
            images.append(find(name))
            if y_up:
                height = image_size(images[-1])[1]
                points[index] = flip_y(points[index], height)
                if boxes is not None:
                    boxes[index] = flip_box(boxes[index], height)
    used = {*columns, *box_columns(table), table.column(*IMAGE_COLUMNS)}
    others = {c: _note_name(name) for c, name in enumerate(table.header) if name and c not in used}
    notes = [
        {name: from_text_cell(row[c]) for c, name in others.items() if row[c]}
        for _, row in table.rows
    ]
    labels = [f"line {line} ({image.name})" for (line, _), image in zip(table.rows, images)]
    return Dataset(images, points, boxes, labels, () if numbered else names, notes)


def _note_name(column: str) -> str:
    """A column's name as a note. Other formats' structured notes keep their names to themselves."""
    if column in ("hidden", "skeleton", "curves"):
        return column.capitalize()
    return (
        column.upper() if column.upper() in ("ID", "SCALE", "COMMENT") else from_text_cell(column)
    )


def text_notes(data: Dataset) -> list[str]:
    """The notes that fit in a cell."""
    names = (
        name for notes in data.notes for name, v in notes.items() if isinstance(v, str | float)
    )
    return list(dict.fromkeys(names))


def encode(data: Dataset, path: Path, *, y_up: bool = False) -> bytes:
    notes = text_notes(data)
    header = ["image", *(() if data.boxes is None else ("left", "top", "right", "bottom"))]
    header += [f"{name}_{axis}" for name in data.landmark_names for axis in "xy"] or [
        f"{axis}{index}" for index in range(data.landmarks) for axis in "xy"
    ]
    rows = [[as_text_cell(cell) for cell in header + notes]]
    for index, image in enumerate(data.paths):
        corners = np.empty((0, 2)) if data.boxes is None else data.boxes[index].reshape(2, 2)
        points = np.concatenate([corners, data.points[index]])
        if y_up:
            points = flip_y(points, image_size(image)[1])
            points[: len(corners), 1] = points[: len(corners), 1][::-1].copy()
        rows.append(
            [
                as_text_cell(relative_name(image, path.parent)),
                *(written(value, "") for value in points.ravel().tolist()),
                *(as_text_cell(str(data.notes[index].get(name, ""))) for name in notes),
            ]
        )
    return table_bytes(rows)
