"""TPS, as tpsDig writes it. Its y counts pixels upward from the bottom row."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from esrjax._base.errors import InputError, blaming
from esrjax.data.dataset import Dataset
from esrjax.data.images import image_size
from esrjax.data.paths import ImageFinder, relative_name
from esrjax.data.text import flip_y, read_points, read_text, written

HOLDS = frozenset({"ID", "SCALE", "COMMENT", "VARIABLES", "curves"})
_KEYWORD = re.compile(r"([A-Za-z]\w*)\s*=\s*(.*)")
_CURVE_KEYWORDS = ("CURVES", "OUTLINES", "POINTS", "CHAIN", "RADII", "RADIIXY")

Lines = list[tuple[int, str]]


def read(path: Path) -> Dataset:
    records: list[Lines] = []
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(path)), 1):
        keyword = _KEYWORD.fullmatch(line := line.strip())
        if keyword and keyword[1].upper() == "LM3":
            raise InputError(f"line {number}: LM3= marks 3D landmarks, which are not supported.")
        if keyword and keyword[1].upper() == "LM":
            records.append([])
        if line and not line.startswith("#") and (records or keyword):
            if not records:
                raise InputError(f"line {number}: a record must begin with LM=.")
            records[-1].append((number, line))
    if not records:
        raise InputError("there is no LM= record in it.")
    find, images, shapes, names, notes = ImageFinder(path.parent), [], [], [], []
    for index, lines in enumerate(records, 1):
        with blaming(f"record {index}, from line {lines[0][0]}"):
            points, fields = _record(lines)
            if not fields.get("IMAGE"):
                raise InputError("IMAGE= is missing.")
            images.append(find(fields.pop("IMAGE")))
            shapes.append(flip_y(points, image_size(images[-1])[1]) if len(points) else points)
        names.append(f"record {index} ({images[-1].name})")
        notes.append(fields)
    return Dataset(images, shapes, None, names, notes=notes)


def _record(lines: Lines) -> tuple[np.ndarray, dict[str, Any]]:
    count = lines[0][1].partition("=")[2].strip()
    if not re.fullmatch(r"[0-9]{1,9}", count):
        raise InputError(f"LM= must give the number of landmarks, not {count[:20]!r}.")
    landmarks: Lines = []
    fields: dict[str, Any] = {}
    for number, line in lines[1:]:
        keyword = _KEYWORD.fullmatch(line)
        name = keyword[1].upper() if keyword else None
        if name in _CURVE_KEYWORDS or (not name and "curves" in fields):
            fields.setdefault("curves", []).append(line)
        elif not (keyword and name):
            landmarks.append((number, line))
        elif name == "COMMENT" and name in fields:
            fields[name] += f"\n{keyword[2]}"
        elif name in fields:
            raise InputError(f"line {number} gives {name}= again. Is an LM= line missing?")
        else:
            fields[name] = keyword[2].strip('"') if name == "IMAGE" else keyword[2]
    if len(landmarks) != int(count):
        raise InputError(f"LM={count}, but {len(landmarks)} points follow.")
    return read_points(landmarks), fields


def encode(data: Dataset, path: Path) -> bytes:
    lines = []
    for image, points, known, notes in zip(data.paths, data.points, data.known, data.notes):
        lines.append(f"LM={len(points) if known.any() else 0}")
        if known.any():
            lines += [
                f"{written(x, '-1')} {written(y, '-1')}"
                for x, y in flip_y(points, image_size(image)[1]).tolist()
            ]
        lines += notes.get("curves", [])
        fields = {"IMAGE": relative_name(image, path.parent), **notes}
        for name in ("IMAGE", "ID", "SCALE", "VARIABLES", "COMMENT"):
            parts = re.split(r"\r\n?|\n", str(fields[name])) if name in fields else []
            if len(parts) > 1 and name != "COMMENT":
                raise InputError(f"TPS cannot hold the line break in {fields[name]!r}.")
            lines += [f"{name}={part}" for part in parts]
    return "".join(f"{line}\r\n" for line in lines).encode()
