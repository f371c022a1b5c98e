"""iBUG's layout: a folder with `NAME.jpg` and `NAME.pts`, and optionally `boxes.csv`.

Points are 1-based. Several faces in a photo are `NAME_1.pts`, `NAME_2.pts` and so on.
"""

import logging
import re
from collections import Counter
from pathlib import Path

import numpy as np

from esrjax._base.arrays import known_mean
from esrjax._base.errors import InputError, blaming, listed
from esrjax.data.axes import Axes
from esrjax.data.box_table import read_box_table, updated_box_table
from esrjax.data.dataset import Dataset
from esrjax.data.folders import places_in, write_folder
from esrjax.data.images import SUFFIXES
from esrjax.data.paths import Listing, files_in, find_images, folded
from esrjax.data.records import Annotations, Record
from esrjax.data.text import read_points, read_text, written
from esrjax.geometry.boxes import Box, centres

logger = logging.getLogger(__name__)

HOLDS = frozenset({"boxes"})
_AXES = Axes(origin=1)
_FIELD = re.compile(r"^\W*(\w+)[ \t]*:[ \t,;]*(\d{1,9})?.*", re.MULTILINE)


def read_shape(path: Path) -> np.ndarray:
    """One file's points, as written. The header and the braces are optional."""
    with blaming(path):
        head, brace, body = (text := read_text(path)).partition("{")
        if not brace:
            head, body = text, _FIELD.sub(lambda field: "\n" * field[0].count("\n"), text)
        elif "}" not in body:
            raise InputError("the closing brace is missing, so the file seems to be cut short.")
        points = read_points(body.replace("}", "", 1), 1 + head.count("\n") * bool(brace))
        for name, count in _FIELD.findall(head):
            if name.lower() == "n_points" and count and int(count) != len(points):
                raise InputError(f"n_points is {count}, but {len(points)} points follow.")
        if not len(points):
            raise InputError("there are no points in it.")
        return points


def read(folder: Path, *, lenient: bool = False) -> Annotations:
    files, table = files_in(folder, ".pts"), _table_in(folder)
    rows = _boxes_by_image(table) if table else {}
    images = _images_of(files, folder, rows, lenient)
    if bare := sorted(
        {path.name for path in files_in(folder, *SUFFIXES)} - {i.name for i in images}
    ):
        logger.warning("Left out for want of a .pts file: %s.", listed(bare))
    records = [Record(path.name, image, read_shape(path)) for path, image in zip(files, images)]
    if table:
        with blaming(table):
            _give_boxes([r for r in records if not lenient or Path(r.image).exists()], rows)  # type: ignore[arg-type]
    return Annotations(records, [*files, *filter(None, [table])], _AXES)


def _table_in(folder: Path) -> Path | None:
    return next((p for p in files_in(folder, "boxes.csv") if p.name.lower() == "boxes.csv"), None)


def _boxes_by_image(table: Path) -> dict[Path, list[Box]]:
    rows, boxes = read_box_table(table), dict[Path, list[Box]]()
    with blaming(table):
        for image, (_, box) in zip(find_images([name for name, _ in rows], table.parent), rows):
            # The table may reach its own folder by another way.
            beside = (
                image.parent == table.parent or image.parent.resolve() == table.parent.resolve()
            )
            boxes.setdefault(table.parent / image.name if beside else image, []).append(box)
    return boxes


def _images_of(
    files: list[Path], folder: Path, boxes: dict[Path, list[Box]], lenient: bool = False
) -> list[Path]:
    """`NAME_2.pts` may be a face in `NAME.jpg`, or have lost an image of its own."""
    listing, images, faces = Listing(folder), {}, dict[str, dict[Path, int]]()
    for path in files:
        with blaming(path):
            images[path] = listing[path.stem]
        if path.stem not in listing:
            numbered = re.fullmatch(r"(.+)_([0-9]{1,9})", path.stem)
            name, number = numbered.groups() if numbered else (path.stem, 0)
            faces.setdefault(name, {})[path] = int(number)
    labelled = set(images.values())
    for name, own in faces.items():
        photo, numbers = listing[name], sorted(own.values())
        whole_series = numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1
        shares = photo in labelled
        enough_boxes = len(boxes.get(photo, ())) >= len(own) + shares
        if name in listing and ((whole_series and not shares) or enough_boxes):
            images |= dict.fromkeys(own, photo)
        elif not lenient:
            cure = f" If it is a face in {photo.name}, number all those from {name}_1.pts."
            cure *= name in listing
            raise InputError(f"{min(own)}: there is no image of the same name beside it.{cure}")
    return list(images.values())


def _give_boxes(records: list[Record], rows: dict[Path, list[Box]]) -> None:
    """Each record gets the box of its photo that lies nearest to its points."""
    by_photo: dict[Path, list[Record]] = {}
    for record in records:
        by_photo.setdefault(record.image, []).append(record)  # type: ignore[arg-type]
    if lacking := [photo.name for photo in by_photo if photo not in rows]:
        raise InputError(f"there is no box for {listed(lacking)}. Add a row for each.")
    for photo, own in by_photo.items():
        boxes = np.add(rows[photo], _AXES.origin)
        if len(own) == len(boxes) == 1:
            own[0].box = boxes[0]
            continue
        middles = np.nan_to_num([known_mean(record.points, axis=0) for record in own])
        nearest = np.linalg.norm(middles[:, None] - centres(boxes), axis=2).argmin(axis=1)
        for record, middle, row in zip(own, middles, nearest):
            record.box = box = boxes[row]
            outside = (middle < box[:2]).any() or (middle > box[2:]).any()
            if outside and middle.any() and (nearest == row).sum() > 1:
                raise InputError(
                    f"no box of {photo.name} is around {record.label}. Add a row for it."
                )


def write(data: Dataset, folder: Path, *, force: bool, inputs: list[Path]) -> None:
    """Add to a folder. The records of a photo that it holds already are replaced, and no others."""
    files, table = files_in(folder, ".pts"), _table_in(folder)
    held = dict(zip(files, _images_of(files, folder, _boxes_by_image(table) if table else {})))
    copies = places_in(folder, data.paths, reserved=held)
    images = [copies[photo] for photo in data.paths]
    replaced = set(images)
    kept = [path for path, image in held.items() if image not in replaced]
    if kept and (theirs := len(read_shape(kept[0]))) != data.landmarks:
        raise InputError(f"{folder} holds shapes of {theirs} points. Write these ones elsewhere.")
    contents = _point_files(data, images, [*files_in(folder, *SUFFIXES), *images])
    if data.boxes is None and table:
        raise InputError(f"{table} would not match these records. Move it away.")
    if data.boxes is not None:
        if kept and not table:
            raise InputError(f"{folder} holds records without boxes. Write these ones elsewhere.")
        table = table or folder / "boxes.csv"
        contents[table] = updated_box_table(table, list(zip(images, data.boxes)))
    stale = [path for path, image in held.items() if image in replaced]
    write_folder(contents, copies, force=force, inputs=inputs, stale=stale)


def _point_files(data: Dataset, images: list[Path], every_image: list[Path]) -> dict[Path, bytes]:
    faces, seen, contents = Counter(images), Counter[Path](), {}
    taken = {folded(image.stem) for image in every_image}
    for image, points in zip(images, data.points):
        seen[image] += 1
        stem = f"{image.stem}_{seen[image]}" if faces[image] > 1 else image.stem
        if faces[image] > 1 and folded(stem) in taken:
            raise InputError(f"{stem}.pts would seem to be of another image. Rename {image.name}.")
        lines = "".join(
            f"{written(x, 'nan')} {written(y, 'nan')}\n"
            for x, y in (points + _AXES.origin).tolist()
        )
        text = f"version: 1\nn_points: {data.landmarks}\n{{\n{lines}}}\n"
        contents[image.with_name(f"{stem}.pts")] = text.encode()
    return contents
