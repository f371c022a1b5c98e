"""Ultralytics' YOLO-pose: a `data.yaml`, and `labels/NAME.txt` for each `images/NAME.jpg`.

A line is an object: its class, its box's centre and size, and each point's x, y and perhaps
visibility. Lengths are fractions of the image's size, from its edge.
"""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from esrjax._base.errors import InputError, blaming, listed
from esrjax.data.axes import Axes
from esrjax.data.dataset import Dataset
from esrjax.data.folders import places_in, write_folder
from esrjax.data.images import is_image
from esrjax.data.paths import entries, find_images, folded, folder_at, split_path
from esrjax.data.records import Annotations, Record, chosen
from esrjax.data.text import numbers, read_text
from esrjax.geometry.boxes import around, moved
from esrjax.geometry.symmetry import is_mirror

logger = logging.getLogger(__name__)

HOLDS = frozenset(
    {"boxes", "landmark names", "mirror partners", "backgrounds", "label", "hidden", "split"}
)
_AXES = Axes(origin=0.5, fractions=True)
_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_STAND_INS = "boxes_are_stand_ins"


def _settings(path: Path) -> dict[str, Any]:
    try:
        settings = {str(k).lower(): v for k, v in yaml.safe_load(read_text(path)).items()}
    except (yaml.YAMLError, AttributeError, RecursionError, ValueError) as error:
        raise InputError(f"this is not a YAML file of settings: {error}") from None
    match settings.get("kpt_shape"):
        case [int(count), 2 | 3] if count > 0:
            return settings
    raise InputError("it has no keypoints: YOLO-pose needs a line such as `kpt_shape: [17, 3]`.")


def splits(path: Path) -> list[str]:
    return [_SPLITS[key] for key, value in _settings(path).items() if key in _SPLITS and value]


def _by_class(value: Any) -> dict[str, Any]:
    return {str(k): v for k, v in (value.items() if isinstance(value, dict) else enumerate(value))}


def read(path: Path, *, category: str | None = None, split: str | None = None) -> Annotations:
    settings = _settings(path)
    try:
        classes = {k: str(v) for k, v in _by_class(settings.get("names") or []).items()}
        point_names = settings.get("kpt_names") or {}
        mirror = [int(index) for index in settings.get("flip_idx") or ()]
    except (TypeError, ValueError):
        raise InputError("`names` and `flip_idx` must be lists.") from None
    count, width = settings["kpt_shape"]
    if mirror and not is_mirror(mirror, count):
        raise InputError(
            f"flip_idx must pair each of the {count} keypoints with one. Or remove it."
        )
    images = _images(path, settings, split)
    files = _label_files(list(images))
    objects = {image: _objects(file, count, width) if file else {} for image, file in files.items()}
    used = sorted({int(row[0]) for rows in objects.values() for row in rows.values()})
    if not used:
        raise InputError("no image has a label: `images/NAME.jpg` needs `labels/NAME.txt`.")
    wanted = chosen("category", category, {n: classes.get(str(n), str(n)) for n in used})
    label = classes.get(str(wanted), "object")
    records, backgrounds = [], []
    for image, rows in objects.items():
        if not (own := {line: row for line, row in rows.items() if row[0] == wanted}):
            backgrounds.append(image)
        for line, row in own.items():
            notes = {"split": images[image]} | ({} if label == "object" else {"label": label})
            records.append(_record(f"line {line} ({image.name})", image, row, width, notes))
            if settings.get(_STAND_INS):
                records[-1].box = None
    if isinstance(point_names, dict):
        point_names = _by_class(point_names).get(str(wanted), ())
    names = list(map(str, point_names)) if isinstance(point_names, list) else []
    return Annotations(
        records, [path, *filter(None, files.values())], _AXES, names, mirror, backgrounds
    )


def _images(path: Path, settings: dict[str, Any], split: str | None) -> dict[Path, str]:
    """Each image of the split, or of all, once; and the first split that it is in."""
    named = {_SPLITS[key]: value for key, value in settings.items() if key in _SPLITS and value}
    if split is not None:
        key = chosen("split", _SPLITS.get(split.lower(), split), {name: name for name in named})
        named = {key: named[key]}
    if not named:
        raise InputError("it names no images: give `train:` their folder.")
    found: dict[Path, str] = {}
    for name, value in named.items():
        for entry in value if isinstance(value, list) else [value]:
            if not (source := _located(str(entry), str(settings.get("path") or "."), path.parent)):
                if split is None and name != "train" and found:
                    logger.warning("Left out, as it is not here: the split %s, %s.", name, entry)
                    continue
                raise InputError(f"the split {name} is in {entry}, which is not here.")
            if source.is_dir():
                images = sorted(filter(is_image, source.rglob("*")), key=str)
            else:
                with blaming(source):
                    lines = filter(None, map(str.strip, read_text(source).splitlines()))
                    images = find_images(list(lines), source.parent)
            found |= {image: name for image in images if image not in found}
    return found


def _located(entry: str, root: str, folder: Path) -> Path | None:
    """As written or, as paths are often another machine's, by the longest tail that is here."""
    parts = split_path(entry) if entry.strip("./\\") else (".",)
    if parts[0] and not parts[0].endswith(":") and root.strip("./\\"):
        parts = (*split_path(root), *parts)
    for tail in (parts[dropped:] for dropped in range(len(parts))):
        if (parent := folder_at(folder, tail[:-1])) is not None:
            matches = [name for name in (".", *entries(parent)) if folded(name) == folded(tail[-1])]
            if matches:
                return parent / matches[0]
    return None


def _label_files(images: list[Path]) -> dict[Path, Path | None]:
    """In the folder whose last `images` is `labels`, or else beside the image."""
    listings: dict[Path, dict[str, Path]] = {}
    for folder in {image.parent for image in images}:
        parts = list(folder.absolute().parts)
        if places := [place for place, part in enumerate(parts) if part.lower() == "images"]:
            parts[places[-1]] = "labels"
        home = folder_at(Path(parts[0]), tuple(parts[1:])) or folder
        listings[folder] = {folded(name): home / name for name in entries(home)}
    return {image: listings[image.parent].get(folded(f"{image.stem}.txt")) for image in images}


def _objects(path: Path, count: int, width: int) -> dict[int, np.ndarray]:
    """The numbers of each line. Predictions end with a score, which is dropped."""
    rows, length = {}, 5 + count * width
    with blaming(path):
        for line, text in enumerate(read_text(path).split("\n"), 1):
            if not (cells := text.partition("#")[0].split()):
                continue
            if len(cells) not in (length, length + 1):
                raise InputError(
                    f"line {line} has {len(cells)} numbers, but kpt_shape asks for {length}."
                )
            rows[line] = row = numbers(cells[:length], lambda _: f"line {line}")  # noqa: B023
            if not (0 <= row[0] < 1e6 and row[0] % 1 == 0 and row[1:5].max() < 2):
                raise InputError(
                    f"line {line} should begin with a class's number and a box in fractions."
                )
    return rows


def _record(label: str, image: Path, row: np.ndarray, width: int, notes: dict[str, Any]) -> Record:
    points = row[5:].reshape(-1, width)
    # Without a visibility, a missing point is written as negative or as zero.
    known = points[:, 2] > 0 if width == 3 else (points.min(axis=1) >= 0) & points.any(axis=1)
    if width == 3 and (hidden := np.flatnonzero(points[:, 2] == 1).tolist()):
        notes = notes | {"hidden": hidden}
    x, y, across, down = row[1:5].tolist()
    box = x - across / 2, y - down / 2, x + across / 2, y + down / 2
    return Record(label, image, np.where(known[:, None], points[:, :2], np.nan), box, notes)


def write(data: Dataset, path: Path, *, force: bool, inputs: list[Path]) -> None:
    """`path` is the YAML file, or its folder. The images are copied in beside it."""
    path = path if path.suffix.lower() in (".yaml", ".yml") else path / "data.yaml"
    lines: dict[Path, list[str]] = {
        p: [] for p in (*data.paths, *data.backgrounds) if isinstance(p, Path)
    }
    split_of = dict.fromkeys(lines, "train")
    for image, line, notes in zip(data.paths, _lines(data), data.notes):
        lines[image].append(line)
        split_of[image] = _SPLITS.get(str(notes.get("split")).lower(), "train")
    contents, copies = {}, dict[Path, Path]()
    folders = {
        name: f"images/{name}" for name in ("train", "val", "test") if name in split_of.values()
    }
    for name, folder in folders.items():
        own = places_in(path.parent / folder, [image for image in lines if split_of[image] == name])
        copies |= own
        for image, copy in own.items():
            contents[path.parent / "labels" / name / f"{copy.stem}.txt"] = "".join(
                lines[image]
            ).encode()
    # Ultralytics insists on both splits.
    settings: dict[str, Any] = (
        dict.fromkeys(("train", "val"), next(iter(folders.values()))) | folders
    )
    labels = {str(notes.get("label", "object")) for notes in data.notes}
    settings |= {"names": {0: labels.pop() if len(labels) == 1 else "object"}}
    settings |= {"kpt_shape": [data.landmarks, 3]}
    optional = {
        "flip_idx": list(data.mirror),
        "kpt_names": data.landmark_names and {0: list(data.landmark_names)},
        _STAND_INS: data.boxes is None,
    }
    settings |= {name: value for name, value in optional.items() if value}
    contents[path] = yaml.safe_dump(
        settings, sort_keys=False, allow_unicode=True, default_flow_style=None
    ).encode()
    write_folder(contents, copies, force=force, inputs=inputs)


def _lines(data: Dataset) -> list[str]:
    """Ultralytics drops an image that has any number outside 0 to 1."""
    placement, boxes = _AXES.on_images(data.paths), data.boxes
    if boxes is None:
        boxes = moved(np.nan_to_num(around(data.points)), np.zeros(2), np.array(1.1))
        boxes += (-1, -1, 1, 1)
    points, boxes = placement.to_file(data.points), placement.to_file(boxes).clip(0, 1)
    inside: Any = ((points >= 0) & (points <= 1)).all(axis=2)
    if cut := [name for name, lost in zip(data.names, (data.known & ~inside).any(axis=1)) if lost]:
        logger.warning(
            "YOLO cannot hold points outside the image, so some are left out of %s.", listed(cut)
        )
    visibility = 2 * inside
    for row, notes in zip(visibility, data.notes):
        row[notes.get("hidden", [])] //= 2
    triples = np.dstack([np.where(inside[..., None], points, 0), visibility]).reshape(len(data), -1)
    rows = np.c_[(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], triples]
    return [f"0 {' '.join(f'{value:.8g}' for value in row)}\n" for row in rows.tolist()]
