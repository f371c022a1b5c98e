"""TPS, as tpsDig writes it. Its y is the image's height less the row."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from esrjax._base.errors import InputError, blaming
from esrjax.data.axes import Axes
from esrjax.data.dataset import Dataset
from esrjax.data.paths import find_images, relative_name
from esrjax.data.records import Annotations, Record
from esrjax.data.text import read_points, read_text, written

logger = logging.getLogger(__name__)

HOLDS = frozenset({"ID", "SCALE", "COMMENT", "VARIABLES", "curves", "semilandmarks"})
_AXES = Axes(y_up=True)
_KEYWORD = re.compile(r'\n[ \t"]*([A-Za-z]\w*)[ \t]*=[ \t]*(.*)')
_CURVE_KEYWORDS = ("CURVES", "OUTLINES", "POINTS", "CHAIN", "RADII", "RADIIXY")


@dataclass(frozen=True)
class _Field:
    """A line `NAME=value`, and the lines after it."""

    line: int
    name: str
    value: str
    following: str = field(repr=False)

    def points(self) -> np.ndarray:
        if not re.fullmatch(r"[0-9]{1,9}", count := self.value.rstrip(',;"')):
            raise InputError(f"{self.name}= must give the number of points, not {count[:20]!r}.")
        if len(points := read_points(self.following, self.line)) != int(count):
            raise InputError(f"{self.name}={count}, but {len(points)} points follow.")
        return points


def read(path: Path, *, curves: bool = False) -> Annotations:
    """With `curves`, their points follow the landmarks, as semilandmarks."""
    title, *parts = _KEYWORD.split("\n" + read_text(path))
    specimens: list[list[_Field]] = []
    line = title.count("\n") + 1
    for name, value, following in zip(*[iter(parts)] * 3):
        if name.upper() == "LM3":
            raise InputError(f"line {line}: LM3= marks 3D landmarks, which are not supported.")
        specimens += [[]] if name.upper() == "LM" else []
        if not specimens:
            raise InputError(f"line {line}: a record must begin with LM=.")
        specimens[-1].append(_Field(line, name.upper(), value.strip(), following))
        line += following.count("\n") + 1
    if not specimens:
        raise InputError("there is no LM= record in it.")
    found = []
    for index, fields in enumerate(specimens, 1):
        with blaming(f"record {index}, from line {fields[0].line}"):
            found.append(_specimen(fields, curves))
    if (
        len({tuple(notes.get("semilandmarks", ())) for _, points, notes in found if len(points)})
        > 1
    ):
        raise InputError("the curves differ in their numbers of points. Resample them in tpsDig.")
    if any("curves" in notes for *_, notes in found) and not curves:
        logger.info("The curves are only carried along. --curves makes landmarks of them.")
    images = find_images([name for name, *_ in found], path.parent)
    records = [
        Record(f"record {index} ({image.name})", image, points, notes=notes)
        for index, (image, (_, points, notes)) in enumerate(zip(images, found), 1)
    ]
    return Annotations(records, [path], _AXES)


def _specimen(fields: list[_Field], curves: bool) -> tuple[str, np.ndarray, dict[str, Any]]:
    """The name of its image, its points and its notes."""
    points, notes, in_curves = [fields[0].points()], dict[str, Any](), False
    for own in fields[1:]:
        in_curves = curves and (own.name == "CURVES" or (in_curves and own.name == "POINTS"))
        if in_curves and own.name == "POINTS":
            points.append(own.points())
            notes.setdefault("semilandmarks", []).append(len(points[-1]))
        elif own.name in _CURVE_KEYWORDS and not in_curves:
            lines = filter(None, map(str.strip, own.following.split("\n")))
            notes.setdefault("curves", []).extend([f"{own.name}={own.value}", *lines])
        elif own.name != "COMMENT" and re.search(r"\n[ \t]*-?\d", own.following):
            raise InputError(f"points follow line {own.line}. Is an LM= line missing?")
        elif own.name == "COMMENT" and own.name in notes:
            notes[own.name] += f"\n{own.value}"
        elif own.name in notes:
            raise InputError(f"line {own.line} gives {own.name}= again. Is an LM= line missing?")
        elif not in_curves:
            notes[own.name] = own.value
    # geomorph names the image by the ID alone.
    if not (image := (notes.pop("IMAGE", "") or notes.get("ID", "")).strip('",;')):
        raise InputError("neither IMAGE= nor ID= names its image.")
    return image, np.concatenate(points), notes


def encode(data: Dataset, path: Path) -> bytes:
    labelled, shapes, lines = np.asarray(data.known.any(axis=1)), data.points.copy(), []
    if labelled.any():
        shapes[labelled] = _AXES.on_images(data[labelled].paths).to_file(shapes[labelled])
    for image, points, has_points, notes in zip(data.paths, shapes, labelled, data.notes):
        pairs = [f"{written(x, '-1')} {written(y, '-1')}" for x, y in points.tolist() if has_points]
        lengths = notes.get("semilandmarks", []) if has_points else []
        end = len(pairs) - sum(lengths)
        lines += [f"LM={end}", *pairs[:end], *[f"CURVES={len(lengths)}"] * bool(lengths)]
        for length in lengths:
            lines += [f"POINTS={length}", *pairs[end : (end := end + length)]]
        lines += notes.get("curves", [])
        fields = {"IMAGE": relative_name(image, path.parent), **notes}
        for name in ("IMAGE", "ID", "SCALE", "VARIABLES", "COMMENT"):
            parts = re.split(r"\r\n?|\n", str(fields[name])) if name in fields else []
            if len(parts) > 1 and name != "COMMENT":
                raise InputError(f"TPS cannot hold the line break in {fields[name]!r}.")
            lines += [f"{name}={part}" for part in parts]
    return "".join(f"{line}\r\n" for line in lines).encode()
