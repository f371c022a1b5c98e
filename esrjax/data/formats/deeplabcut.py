"""DeepLabCut's `labeled-data/VIDEO/CollectedData_SCORER.csv`, of one animal or several."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float

from esrjax._base.errors import InputError, blaming, listed
from esrjax.data.dataset import Dataset
from esrjax.data.folders import places_in, write_folder
from esrjax.data.paths import Listing, entries, files_in, find_images, relative_name, split_path
from esrjax.data.records import Annotations, Record, chosen
from esrjax.data.sheets import (
    Sheet,
    as_text_cell,
    column_key,
    from_text_cell,
    read_sheet,
    table_bytes,
)
from esrjax.data.text import written

logger = logging.getLogger(__name__)

HOLDS = frozenset({"landmark names", "individual", "likelihood"})
PREFIX = "CollectedData"
_FRAMES = "labeled-data"
_LEVELS = ("scorer", "individuals", "bodyparts", "coords")
_AXES = "x", "y", "likelihood"
_UNIQUE = "single"  # The individual who owns the points that belong to no animal.


def tables_in(folder: Path) -> list[Path]:
    """Those of a project, of its `labeled-data`, or of one video."""
    frames = folder / _FRAMES if (folder / _FRAMES).is_dir() else folder
    videos = [frames / name for name in entries(frames)] if frames.name == _FRAMES else [frames]
    tables = (path for video in videos for path in files_in(video, ".csv"))
    return [path for path in tables if path.name.lower().startswith(PREFIX.lower())]


def read(path: Path, *, split: str | None = None) -> Annotations:
    """`path` is a table, a folder or a project's `config.yaml`. A `split` is one video's name."""
    is_table = path.is_file() and path.suffix.lower() not in (".yaml", ".yml")
    tables = [path] if is_table else tables_in(path if path.is_dir() else path.parent)
    if not tables:
        raise InputError(f"there is no {_FRAMES}/VIDEO/{PREFIX}_SCORER.csv in this project.")
    if split is not None:
        video = chosen("split", split, {t.parent: t.resolve().parent.name for t in tables})
        tables = [table for table in tables if table.parent == video]
    records: list[Record] = []
    for table, following in zip(tables, [*tables[1:], None]):
        if following and following.parent == table.parent:
            raise InputError(
                f"both {table} and {following.name} label one video. Give one of them."
            )
        if is_table:
            records += _records(table)
        else:
            with blaming(table):
                records += _records(table)
    return Annotations(records, tables)


def _records(path: Path) -> list[Record]:
    sheet = read_sheet(path, lambda s: len(s.keys) > 2 and s.keys[0] in _LEVELS, "`bodyparts`")
    sheet, animals, first = _without_headers(sheet)
    if not sheet.rows:
        return []
    names = ["/".join(filter(None, map(from_text_cell, row[:first]))) for row in sheet.rows]
    if all(map(str.isdecimal, names)):
        raise InputError(f"its rows are a video's frames, not images. Give a {PREFIX} file.")
    images, found = _images(names, path.parent), []
    for animal, parts in animals.items():
        points = sheet.numbers([c for pair in parts.values() for c in pair]).reshape(
            len(names), -1, 2
        )
        own, notes = tuple(parts), {"individual": animal} if animal else {}
        for row in np.flatnonzero(~np.isnan(points).all(axis=(1, 2))).tolist():
            label = f"line {sheet.lines[row]} ({images[row].name}{animal and ', '}{animal})"
            found.append((row, Record(label, images[row], points[row], notes=notes, names=own)))
    if blank := sorted({*range(len(names))} - {row for row, _ in found}):
        logger.warning("Left out for want of any point: %s.", listed(images[i].name for i in blank))
    return [record for _, record in sorted(found, key=lambda pair: pair[0])]


def _without_headers(sheet: Sheet) -> tuple[Sheet, dict[str, dict[str, list[int]]], int]:
    """The frames; the columns of each animal's body parts; and the first column after the path."""
    top = [row for row in (sheet.header, *sheet.rows[:3]) if column_key(row[0]) in _LEVELS]
    levels = {column_key(row[0]): list(map(from_text_cell, row)) for row in top}
    if not {"bodyparts", "coords"} <= levels.keys():
        raise InputError("the header needs a row `bodyparts` and a row `coords`.")
    axes = [cell.lower() for cell in levels["coords"]]
    owners = levels.get("individuals", [""] * len(axes))
    animals: dict[str, dict[str, list[int]]] = {}
    columns = [column for column, axis in enumerate(axes) if axis == "x"]
    for x in columns:
        parts, part = animals.setdefault(owners[x], {}), levels["bodyparts"][x]
        # A spreadsheet that has merged a pair of cells leaves the second blank.
        paired = axes[x + 1 : x + 2] == ["y"] and levels["bodyparts"][x + 1] in (part, "")
        if part in parts or not paired:
            raise InputError(f"the body part {part!r} needs one column x, and then one column y.")
        parts[part] = [x, x + 1]
    if not columns or axes.count("y") != len(columns) or "z" in axes:
        raise InputError("the row `coords` needs an x and a y for each body part, and no z.")
    if len(animals) > 1 and (unique := animals.pop(_UNIQUE, None)):
        logger.warning("Left out, as they belong to no animal: %s.", listed(unique))
    return sheet.only(range(len(top) - 1, len(sheet.rows))), animals, columns[0]


def _images(names: list[str], folder: Path) -> list[Path]:
    """A table's frames lie beside it, whatever its folder is called now."""
    paths = [split_path(name) for name in names]
    beside = Listing(folder)
    if (
        len({parts[:-1] for parts in paths}) == 1
        and paths[0][0] == _FRAMES
        and any(parts[-1] in beside for parts in paths)
    ):
        return [beside[parts[-1]] for parts in paths]
    return find_images(names, folder)


def encode(data: Dataset, path: Path) -> bytes:
    """Paths are from the project's root, if the table and its images lie in a project."""
    frames = Path(os.path.abspath(path)).parent.parent  # noqa: PTH100
    inside = all(frames.resolve() in image.parent.resolve().parents for image in set(data.paths))
    root = frames.parent if frames.name == _FRAMES and inside else path.parent
    individuals = _individuals(data)
    animals, names, rows = list(dict.fromkeys(individuals)), [], []
    # DeepLabCut's labelling tool takes no likelihoods in the file that it edits.
    predicted = not path.name.startswith(PREFIX) and any("likelihood" in n for n in data.notes)
    for records in data.records_by_photo:
        values = np.full((len(animals), data.landmarks, 2 + predicted), np.nan)
        for record in records:
            own = values[animals.index(individuals[record])]
            own[:, :2], own[:, 2:] = (
                data.points[record],
                np.c_[data.notes[record].get("likelihood", 1)],
            )
        names.append(relative_name(data.paths[records[0]], root))
        rows.append(values)
    scorer = path.stem.removeprefix(PREFIX).lstrip("_") or "esrjax"
    return table_of(names, np.array(rows), scorer, animals, data.landmark_names)


def table_of(
    frames: Sequence[str],
    values: Float[np.ndarray, "frames animals landmarks 2_or_3"],
    scorer: str,
    animals: Sequence[str],
    parts: Sequence[str],
) -> bytes:
    """Labels, or with a likelihood after each x and y, predictions. A lone animal has no name."""
    parts, axes = parts or list(map(str, range(values.shape[2]))), _AXES[: values.shape[3]]
    columns = [
        (scorer, animal, part, axis) for animal in animals for part in parts for axis in axes
    ]
    header = [list(map(as_text_cell, row)) for row in zip(_LEVELS, *columns)]
    if list(animals) == [""]:
        del header[1]
    rows = [
        [as_text_cell(frame), *(written(value, "") for value in row.ravel().tolist())]
        for frame, row in zip(frames, values)
    ]
    return table_bytes([*header, *rows])


def _individuals(data: Dataset) -> list[str]:
    """Each record's animal: as it was read, if that tells a frame's animals apart."""
    names, photos = (
        [str(notes.get("individual", "")) for notes in data.notes],
        data.records_by_photo,
    )
    distinct = all(len({names[record] for record in own}) == len(own) for own in photos)
    if distinct and (all(names) or not any(names)):
        return names
    numbers = {record: number for own in photos for number, record in enumerate(own, 1)}
    return [f"individual{numbers[record]}" for record in range(len(data))]


def write(data: Dataset, folder: Path, *, force: bool, inputs: list[Path]) -> None:
    """A project's `labeled-data`, with a video for each folder that the images come from."""
    contents, copies = {}, dict[Path, Path]()
    videos = np.array([image.parent.resolve().name or "frames" for image in data.paths])
    for video in dict.fromkeys(videos.tolist()):
        own, home = data[videos == video], folder / _FRAMES / video
        copies |= places_in(home, own.paths)
        table = next(iter(tables_in(home)), home / f"{PREFIX}_esrjax.csv")
        contents[table] = encode(replace(own, images=tuple(map(copies.get, own.paths))), table)  # type: ignore[arg-type]
    write_folder(contents, copies, force=force, inputs=inputs)
