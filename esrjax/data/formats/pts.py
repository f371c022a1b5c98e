"""iBUG's layout: a folder with `NAME.jpg` and `NAME.pts`, and optionally `boxes.csv`.

Points are 1-based. Several faces in a photo are `NAME_1.pts`, `NAME_2.pts` and so on.
"""

import logging
import re
from collections import Counter
from filecmp import cmp
from itertools import chain, count
from pathlib import Path

import numpy as np

from esrjax._base.errors import InputError, blaming, listed
from esrjax._base.files import prepare_folder, write_together
from esrjax.data.box_table import read_box_table, updated_box_table
from esrjax.data.dataset import Dataset
from esrjax.data.images import is_image
from esrjax.data.paths import ImageFinder, folded, output_stems
from esrjax.data.text import read_points, read_text, written
from esrjax.geometry.boxes import Box, around, centres

logger = logging.getLogger(__name__)

HOLDS = frozenset({"boxes"})


def read_shape(path: Path) -> np.ndarray:
    """One file's points, 0-based. The header and the braces are optional."""
    with blaming(path):
        lines, declared = [], None
        text = read_text(path)
        for number, line in enumerate(text.splitlines(), 1):
            line = line.partition("#")[0].strip().strip("{}").strip()
            if stated := re.fullmatch(r"n_points\s*:\s*(\d{1,9})", line, re.IGNORECASE):
                declared = int(stated[1])
            elif line and not re.match(r"\w+\s*:", line):
                lines.append((number, line))
        if declared not in (None, len(lines)):
            raise InputError(f"n_points is {declared}, but {len(lines)} points follow.")
        if "{" in text and "}" not in text:
            raise InputError("the closing brace is missing, so the file seems to be cut short.")
        if not lines:
            raise InputError("there are no points in it.")
        return read_points(lines) - 1


def read(folder: Path) -> Dataset:
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    annotations = [path for path in files if path.suffix.lower() == ".pts"]
    if not annotations:
        raise InputError(
            f"{folder} holds no .pts files. Give the folder that has them, or an annotation file."
        )
    find = ImageFinder(folder)
    images = [_image_of(path, find) for path in annotations]
    if bare := sorted(set(filter(is_image, files)) - set(images)):
        logger.warning("Left out for want of a .pts file: %s.", listed(p.name for p in bare))
    points = [read_shape(path) for path in annotations]
    boxes = None
    if tables := [path for path in files if path.name.lower() == "boxes.csv"]:
        boxes = _boxes(tables[0], images, points, find)
    return Dataset(images, points, boxes, [path.name for path in annotations])


def _image_of(annotation: Path, find: ImageFinder) -> Path:
    with blaming(annotation):
        for stem in (annotation.stem, re.sub(r"_\d+$", "", annotation.stem)):
            if image := find.match(annotation.parent / stem):
                return image
        raise InputError("there is no image of the same name beside it.")


def _boxes(
    table: Path, images: list[Path], points: list[np.ndarray], find: ImageFinder
) -> list[Box]:
    """For each record, the box of its photo that lies nearest to its points."""
    by_image: dict[Path, list[Box]] = {}
    rows = read_box_table(table)
    with blaming(table):
        for name, box in rows:
            by_image.setdefault(find(name), []).append(box)
        if lacking := [image.name for image in images if image not in by_image]:
            raise InputError(f"there is no box for {listed(lacking)}. Add a row for each.")
    chosen = []
    for image, shape in zip(images, points):
        offsets = centres(np.array(by_image[image])) - centres(around(shape))
        chosen.append(by_image[image][np.linalg.norm(offsets, axis=1).argmin()])
    return chosen


def write(data: Dataset, folder: Path, *, force: bool, inputs: list[Path]) -> None:
    """Add to a folder. The records of a photo that it holds already are replaced, and no others."""
    files = sorted(folder.glob("[!.]*")) if folder.is_dir() else []
    find = ImageFinder(folder)
    held = {path: _image_of(path, find) for path in files if path.suffix.lower() == ".pts"}
    copies = _copies(list(dict.fromkeys(data.paths)), folder, files, held)
    images = [copies[photo] for photo in data.paths]
    replaced = set(images)
    kept = [path for path, image in held.items() if image not in replaced]
    if kept and (theirs := len(read_shape(kept[0]))) != data.landmarks:
        raise InputError(f"{folder} holds shapes of {theirs} points. Write these ones elsewhere.")
    contents = _point_files(data, images, [*filter(is_image, files), *images])

    table = next((path for path in files if path.name.lower() == "boxes.csv"), None)
    if data.boxes is None and table:
        raise InputError(f"{table} would not match these records. Move it away.")
    if data.boxes is not None:
        if kept and not table:
            raise InputError(f"{folder} holds records without boxes. Write these ones elsewhere.")
        table = table or folder / "boxes.csv"
        contents[table] = updated_box_table(table, list(zip(images, data.boxes)))

    old = [path for path, image in held.items() if image in replaced]
    names = [path.name for path in (*contents, *old)]
    prepare_folder(folder, names, force=force, inputs=[*inputs, *copies])
    photos = ((copy, photo.read_bytes()) for photo, copy in copies.items() if not copy.exists())
    write_together(chain(contents.items(), photos))
    written_as = {folded(path.name): path for path in contents}
    for path in old:
        if not ((new := written_as.get(folded(path.name))) and new.samefile(path)):
            path.unlink()


def _copies(
    photos: list[Path], folder: Path, files: list[Path], held: dict[Path, Path]
) -> dict[Path, Path]:
    """Each photo's place in the folder: where it is already, or under a name that is free."""
    taken = {folded(path.stem) for path in (*held, *filter(is_image, files))}
    namesakes: dict[str, list[Path]] = {}
    for path in filter(is_image, files):
        stem = folded(path.stem)
        for name in {stem, re.sub(r"-\d+$", "", stem)}:
            namesakes.setdefault(name, []).append(path)
    stems, copies = output_stems(photos), {}
    promised = set(map(folded, stems.values()))
    for photo, wanted in stems.items():
        if not photo.is_file():
            raise InputError(f"{photo}: there is no such image file.")
        own, stem = folded(wanted), wanted
        stored = [
            p
            for p in namesakes.get(own, [])
            if folded(p.stem) == own or folded(p.stem) not in promised
        ]
        if (
            not (copy := next((p for p in stored if cmp(p, photo, shallow=False)), None))
            and own in taken
        ):
            numbered = (f"{wanted}-{number}" for number in count(2))
            stem = next(s for s in numbered if folded(s) not in taken and folded(s) not in promised)
            logger.warning("%s holds another %s, so this one is %s.", folder, wanted, stem)
        copies[photo] = copy or folder / f"{stem}{photo.suffix}"
        promised.add(folded(copies[photo].stem))
    return copies


def _point_files(data: Dataset, images: list[Path], every_image: list[Path]) -> dict[Path, bytes]:
    faces, seen, contents = Counter(images), Counter[Path](), {}
    taken = {folded(image.stem) for image in every_image}
    for image, points in zip(images, data.points):
        seen[image] += 1
        stem = f"{image.stem}_{seen[image]}" if faces[image] > 1 else image.stem
        if faces[image] > 1 and folded(stem) in taken:
            raise InputError(f"{stem}.pts would seem to be of another image. Rename {image.name}.")
        lines = "".join(
            f"{written(x, 'nan')} {written(y, 'nan')}\n" for x, y in (points + 1).tolist()
        )
        text = f"version: 1\nn_points: {data.landmarks}\n{{\n{lines}}}\n"
        contents[image.with_name(f"{stem}.pts")] = text.encode()
    return contents
