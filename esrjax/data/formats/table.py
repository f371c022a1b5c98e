"""Tables whose columns are matched by name, with a row for each object or for each landmark."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from esrjax._base.errors import InputError
from esrjax.data.axes import Axes
from esrjax.data.box_table import box_columns, image_column
from esrjax.data.columns import has_landmarks, landmark_columns, points_of
from esrjax.data.dataset import Dataset
from esrjax.data.paths import find_images, folded, relative_name
from esrjax.data.records import Annotations, Record
from esrjax.data.sheets import Sheet, as_text_cell, from_text_cell, read_sheet, table_bytes
from esrjax.data.text import written

logger = logging.getLogger(__name__)

HOLDS = frozenset({"boxes", "landmark names"})
STRUCTURED_NOTES = ("hidden", "skeleton", "curves", "semilandmarks")
_LANDMARK = (
    "landmark landmarkname landmarkid lm keypoint keypointid point pointid bodypart bodyparts part "
    "node joint"
)
_MAYBE_LANDMARK = "label name index id"
_OBJECT = (
    "object objectid individual individuals instance animal track trackid face faceid person "
    "specimen boxid"
)


def read(path: Path, *, y_up: bool = False) -> Annotations:
    sheet = read_sheet(
        path, has_landmarks, "an `image` column and coordinates named like x1, y1 or nose_x, nose_y"
    )
    image, box = image_column(sheet), box_columns(sheet)
    landmarks = landmark_columns(sheet, [image, *(box.columns if box else ())])
    if box and not landmarks and sheet.column(*_LANDMARK.split()) is not None:
        # Then x and y are a landmark's, and the width and height are the image's.
        box, landmarks = None, landmark_columns(sheet, [image])
    if not landmarks:
        raise InputError("it has no landmarks. Name their columns like x1, y1 or nose_x, nose_y.")
    used = {image, *(box.columns if box else ())}
    used |= {column for own in landmarks for column in (own.x, own.y, *own.flags)}
    points, boxes = points_of(sheet, landmarks), box.values(sheet) if box else None
    axes, names = _axes(points, boxes, y_up), [landmark.name for landmark in landmarks]

    groups, own_names = [[row] for row in range(len(points))], None
    if names == [""]:
        groups, column = _rows_of_each_object(sheet, image, used, has_boxes=bool(box))
        if column is not None:
            names, own_names, used = [], sheet.texts(column), used | {column}
    firsts = sheet.only([group[0] for group in groups])
    others = {c: _note_name(name) for c, name in enumerate(sheet.header) if name and c not in used}
    written_as = firsts.texts(image)
    for line, name in zip(firsts.lines, written_as):
        if not name:
            raise InputError(f"line {line} names no image.")
    records = [
        Record(
            f"line {line} ({photo.name})",
            photo,
            points[group].reshape(-1, 2),
            None if boxes is None else boxes[group[0]],
            {name: from_text_cell(row[c]) for c, name in others.items() if row[c]},
            None if own_names is None else tuple(map(own_names.__getitem__, group)),
        )
        for group, line, row, photo in zip(
            groups, firsts.lines, firsts.rows, find_images(written_as, path.parent)
        )
    ]
    return Annotations(records, [path], axes, names)


def _axes(points: np.ndarray, boxes: np.ndarray | None, y_up: bool) -> Axes:
    """Many programs write fractions of the image's size, and pixels are never all so small."""
    values = np.concatenate([points.ravel(), np.ravel(() if boxes is None else boxes)])
    values = values[values > -1]
    if len(values) > 2 and values.max() < 1.5 and np.mean((values >= 0) & (values <= 1)) > 0.9:
        logger.warning("The coordinates are taken as fractions of each image's width and height.")
        return Axes(origin=0.5, fractions=True, y_up=y_up)
    return Axes(y_up=y_up)


def _rows_of_each_object(
    sheet: Sheet, image: int, used: set[int], *, has_boxes: bool
) -> tuple[list[list[int]], int | None]:
    """Of a table with one point in a row. Also the column that names the landmark, if any."""
    unused = replace(sheet, header=["" if c in used else h for c, h in enumerate(sheet.header)])
    owner, landmark = (unused.column(*names.split()) for names in (_OBJECT, _LANDMARK))
    groups: dict[tuple[str, str], list[int]] = {}
    for index, row in enumerate(sheet.rows):
        key = folded(row[image]), "" if owner is None else folded(row[owner])
        groups.setdefault(key, []).append(index)
    fullest = max(groups.values(), key=len)
    if landmark is None and (len(fullest) == 1 or has_boxes):
        return [[row] for row in range(len(sheet.rows))], None
    if landmark is None:
        landmark = unused.column(*_MAYBE_LANDMARK.split())
    if landmark is None or any(
        len({sheet.rows[row][landmark] for row in group}) < len(group) for group in groups.values()
    ):
        raise InputError(
            f"several rows give a point in {sheet.rows[fullest[0]][image]}, and nothing tells them "
            "apart. Add a column `landmark` and, if an image has several objects, one `object`."
        )
    return list(groups.values()), landmark


def _note_name(column: str) -> str:
    """A column's name as a note. Other formats' structured notes keep their names to themselves."""
    if column in STRUCTURED_NOTES:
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
    notes, points = text_notes(data), data.points
    boxes = np.empty((len(data), 0)) if data.boxes is None else data.boxes
    if y_up:
        placement = Axes(y_up=True).on_images(data.paths)
        points, boxes = placement.to_file(points), placement.to_file(boxes) if boxes.size else boxes
    header = ["image", *(("left", "top", "right", "bottom") if boxes.size else ())]
    header += [f"{name}_{axis}" for name in data.landmark_names for axis in "xy"] or [
        f"{axis}{index}" for index in range(data.landmarks) for axis in "xy"
    ]
    values = np.concatenate([boxes, points.reshape(len(data), -1)], axis=1).tolist()
    rows = [
        [
            as_text_cell(relative_name(image, path.parent)),
            *(written(value, "") for value in row),
            *(as_text_cell(str(own.get(name, ""))) for name in notes),
        ]
        for image, row, own in zip(data.paths, values, data.notes)
    ]
    return table_bytes([[as_text_cell(cell) for cell in header + notes], *rows])
