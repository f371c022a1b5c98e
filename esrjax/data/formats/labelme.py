"""LabelMe: a JSON file for each image. Coordinates run from the image's edge."""

import base64
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from esrjax._base.errors import InputError, blaming, listed
from esrjax.data.axes import Axes
from esrjax.data.dataset import Dataset
from esrjax.data.folders import places_in, write_folder
from esrjax.data.headers import read_header
from esrjax.data.images import decode_image
from esrjax.data.paths import Listing, files_in, find_images
from esrjax.data.records import Annotations, Record, chosen
from esrjax.data.text import read_json, stated_size, understanding

logger = logging.getLogger(__name__)

HOLDS = frozenset({"boxes", "landmark names", "backgrounds", "label"})
_AXES = Axes(origin=0.5)
_KIND = "a LabelMe file"
Shape = dict[str, Any]


def read(path: Path, *, category: str | None = None) -> Annotations:
    records: list[Record] = []
    named, owned, passed_over = {}, {}, set[str]()
    for file in files_in(path, ".json") if path.is_dir() else [path]:
        with blaming(file), understanding(_KIND):
            if "shapes" not in (document := read_json(file)):
                logger.warning("Left out, as it is not %s: %s.", _KIND, file.name)
                continue
            shapes, size = document["shapes"], stated_size(document, "imageWidth", "imageHeight")
            owned[file] = _records(shapes, file, size) if shapes else None
            named[file] = str(document.get("imagePath") or file.stem)
            passed_over |= {shape.get("shape_type", "polygon") for shape in shapes}
    if others := passed_over - {"point", "rectangle"}:
        logger.warning(
            "Only points and rectangles are read, not: %s.", listed(sorted(map(str, others)))
        )
    backgrounds = []
    for own, image in zip(owned.values(), _images(named, path if path.is_dir() else path.parent)):
        backgrounds += [image] if own is None and isinstance(image, Path) else []
        for record in own or ():
            record.image = image
            records.append(record)
    if not any(record.names for record in records):
        raise InputError(f"{path}: it has no points. Landmarks are made with `Create Point`.")
    # Objects of other kinds may have rectangles too.
    kinds = {r.notes["label"]: r.notes["label"] for r in records if r.names and r.notes}
    if category is not None:
        wanted = chosen("category", category, kinds)
        records = [record for record in records if record.notes.get("label") == wanted]
    records = [r for r in records if r.names or not kinds or r.notes["label"] in kinds]
    return Annotations(records, list(owned), _AXES, backgrounds=backgrounds)


def _images(named: dict[Path, str], folder: Path) -> list[Path | np.ndarray]:
    """Failing the one named: that of the file's own name, as after renaming, or its copy."""
    found: list[Path | np.ndarray] = []
    beside = Listing(folder)
    for file, image in zip(named, find_images(list(named.values()), folder)):
        if image.is_file():
            found.append(image)
        elif file.stem in beside:
            found.append(beside[file.stem])
        else:
            with blaming(file), understanding(_KIND):
                copy = read_json(file).get("imageData")
                found.append(decode_image(base64.b64decode(copy)) if copy else image)
    return found


def _records(shapes: list[Shape], file: Path, size: tuple[int, int] | None) -> list[Record]:
    groups: dict[Any, tuple[list[Shape], list[Shape]]] = {}
    for shape in shapes:
        if (kind := shape.get("shape_type")) in ("point", "rectangle"):
            groups.setdefault(shape.get("group_id"), ([], []))[kind == "rectangle"].append(shape)
    records = []
    for group, (points, rectangles) in groups.items():
        label = file.name if group is None else f"group {group} of {file.name}"
        places = np.array([shape["points"][0] for shape in points], float).reshape(len(points), 2)
        names = [str(shape["label"]) for shape in points]
        corners = [np.array(shape["points"], float) for shape in rectangles]
        boxes = [np.concatenate([own.min(axis=0), own.max(axis=0)]).reshape(4) for own in corners]
        if len(boxes) < 2 and len(set(names)) < len(names):
            raise InputError("a label is on two points. Give each object a group ID of its own.")
        for index, own in enumerate(_shared_out(places, names, boxes)):
            box, notes = (
                (boxes[index], {"label": str(rectangles[index]["label"])}) if boxes else (None, {})
            )
            notes = {} if notes.get("label") == "object" and len(own) else notes
            own_names = tuple(map(names.__getitem__, own))
            records.append(Record(label, file, places[own], box, notes, own_names, size))
    return records


def _shared_out(
    places: np.ndarray, names: list[str], boxes: list[np.ndarray]
) -> list[Sequence[int]]:
    """Each object's points. Of several in one group, each has those in its rectangle."""
    if len(boxes) < 2:
        return [range(len(places))]
    inside = np.array([((places >= box[:2]) & (places <= box[2:])).all(axis=1) for box in boxes])
    for point in np.flatnonzero(inside.sum(axis=0) != 1):
        raise InputError(
            f"the point {names[point]!r} lies in {inside[:, point].sum()} rectangles, so nothing "
            "says whose it is. Give each object a group ID of its own."
        )
    return [np.flatnonzero(row).tolist() for row in inside]


def write(data: Dataset, folder: Path, *, force: bool, inputs: list[Path]) -> None:
    """The images are copied into the folder, unless they lie there."""
    backgrounds = [image for image in data.backgrounds if isinstance(image, Path)]
    copies = places_in(folder, [*data.paths, *backgrounds])
    names = data.landmark_names or [str(index) for index in range(data.landmarks)]
    shapes: dict[Path, list[Shape]] = {photo: [] for photo in copies}
    paths = data.paths
    for records in data.records_by_photo:
        for group, record in enumerate(records):
            own = [
                (name, "point", point[None])
                for name, point, known in zip(names, data.points[record], data.known[record])
                if known
            ]
            if data.boxes is not None:
                label = str(data.notes[record].get("label", "object"))
                own.insert(0, (label, "rectangle", data.boxes[record].reshape(2, 2)))
            shapes[paths[record]] += [
                {
                    "label": label,
                    "points": (points + _AXES.origin).round(4).tolist(),
                    "group_id": group,
                    "shape_type": kind,
                    "flags": {},
                }
                for label, kind, points in own
            ]
    contents = {}
    for photo, copy in copies.items():
        width, height = read_header(photo).size
        document: dict[str, Any] = {
            "version": "5.0.0",
            "flags": {},
            "shapes": shapes[photo],
            "imagePath": copy.name,
        }
        document |= {"imageData": None, "imageHeight": height, "imageWidth": width}
        if not shapes[photo] and photo not in backgrounds:
            continue  # A file without shapes would say that the image holds no object.
        contents[copy.with_suffix(".json")] = json.dumps(document).encode()
    write_folder(contents, copies, force=force, inputs=inputs)
