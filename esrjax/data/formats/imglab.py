"""dlib's XML, as its tool imglab writes it.

dlib reads whole pixels only and passes over attributes that it does not know. So we write rounded
values with the exact ones beside them, and trust those while the two still agree.
"""

import html
import logging
import math
import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from esrjax._base.errors import InputError, blaming, listed
from esrjax.data.dataset import MAX_LANDMARKS, Dataset
from esrjax.data.images import image_size
from esrjax.data.paths import ImageFinder, relative_name
from esrjax.data.text import read_bytes, written

logger = logging.getLogger(__name__)

HOLDS = frozenset({"boxes", "landmark names", "label"})
_NOT_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")


def read(path: Path) -> Dataset:
    try:
        root = ElementTree.fromstring(read_bytes(path).lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"this is not well-formed XML: {error}.") from None
    if (listing := root.find("images")) is None:
        raise InputError("this is not dlib's XML, which has <images> in a <dataset>.")
    find, images, boxes, labels, notes, parts = ImageFinder(path.parent), [], [], [], [], []
    all_boxes = listing.findall("image/box")
    for image in listing.iterfind("image"):
        for index, box in enumerate(image.iterfind("box"), 1):
            if _ignored(box):
                continue
            labels.append(f"box {index} of {image.get('file')}")
            with blaming(labels[-1]):
                images.append(find(image.get("file", "")))
                left, top, width, height = (
                    _number(box, a) for a in ("left", "top", "width", "height")
                )
                boxes.append((left, top, left + width - 1, top + height - 1))
                parts.append(_parts(box))
            notes.append({"label": label} if (label := box.findtext("label")) else {})
    if ignored := len(all_boxes) - len(boxes):
        logger.warning("Left out %d boxes that %s marks as `ignore`.", ignored, path.name)
    if bare := [i.get("file", "") for i in listing.iterfind("image") if i.find("box") is None]:
        logger.warning("Left out for want of a box: %s.", listed(bare))
    declared = [_canonical(entry.get("name", "")) for entry in root.iterfind("landmarks/landmark")]
    names = _landmark_names(parts, labels, declared)
    points = [
        np.reshape([own.get(name, (np.nan, np.nan)) for name in names], (-1, 2)) for own in parts
    ]
    stand_ins = all(box.get("whole_image") for box in all_boxes)
    named = () if all(map(str.isdecimal, names)) else names
    return Dataset(images, points, None if stand_ins else boxes, labels, named, notes)


def _ignored(box: Element) -> bool:
    return box.get("ignore", "0").strip().lower() not in ("0", "false", "")


def _number(element: Element, name: str) -> float:
    try:
        value = float(element.attrib[name])
        exact = float(element.get(f"exact_{name}", value))
    except (KeyError, ValueError):
        raise InputError(f"<{element.tag}> needs a number for {name}: {element.attrib}.") from None
    return exact if abs(exact - value) <= 0.5 else value


@lru_cache(MAX_LANDMARKS)
def _canonical(name: str) -> str:
    return (name.strip().lstrip("0") or "0") if name.strip().isdecimal() else name.strip()


def _parts(box: Element) -> dict[str, tuple[float, float]]:
    parts = {}
    for part in box.iterfind("part"):
        if not (name := _canonical(part.get("name", ""))) or name in parts:
            raise InputError(f"the part name {name!r} is blank or given twice.")
        parts[name] = _number(part, "x"), _number(part, "y")
    return parts


def _landmark_names(parts: list[dict], labels: list[str], declared: list[str]) -> list[str]:
    """The landmarks in order. A rare name that stands in for an absent one is a slip."""
    counts = Counter(name for own in parts for name in own)
    if len(counts) > MAX_LANDMARKS:
        raise InputError(
            f"{len(counts):,} part names are more than the limit of {MAX_LANDMARKS:,}."
        )
    for name, count in counts.items():
        if declared or count > max(1, len(parts) / 20):
            continue
        holders = [index for index, own in enumerate(parts) if name in own]
        absent = set(counts).difference(*(parts[index] for index in holders))
        if common := sorted(
            other
            for other in absent
            if counts[other] > max(count, len(parts) / 2) or _alike(name, other)
        ):
            raise InputError(
                f"{labels[holders[0]]} has a part {name!r} but no {common[0]!r}. Is it misspelt?"
            )
    names = declared or list(counts)
    numbers = [int(name) for name in names if name.isdecimal() and len(name) < 9]
    if len(numbers) > len(names) / 2 and not declared:
        names = [str(min(1, *numbers) + place) for place in range(len(numbers))]
    for label, own in zip(labels, parts):
        if strange := sorted(own.keys() - names):
            raise InputError(
                f"{label} has a part {strange[0]!r}, which does not fit the others. Is it misspelt?"
            )
    return names


def _alike(name: str, other: str) -> bool:
    return not name.isdecimal() and SequenceMatcher(None, name.lower(), other.lower()).ratio() > 0.8


def _rounded(**values: float) -> str:
    """Attributes of whole numbers, each with the exact value where that differs."""
    return "".join(
        f' {name}="{math.floor(value + 0.5)}"'
        + (f' exact_{name}="{written(value)}"' if value % 1 else "")
        for name, value in values.items()
    )


def _escaped(text: str) -> str:
    if _NOT_XML.search(text):
        raise InputError(f"XML cannot hold a character in {text!r}.")
    # dlib does not read the numbered entity that `html` would write for an apostrophe.
    return html.escape(text, quote=False).replace('"', "&quot;")


def encode(data: Dataset, path: Path) -> bytes:
    # dlib orders parts by name, so numbers are padded.
    digits = max(2, len(str(data.landmarks - 1)))
    names = [*map(_escaped, data.landmark_names)] or [
        f"{i:0{digits}}" for i in range(data.landmarks)
    ]
    # A tree of millions of elements would take several times as long as these lines.
    lines = ["<?xml version='1.0' encoding='utf-8'?>", "<dataset>", "  <landmarks>"]
    lines += [f'    <landmark name="{name}" />' for name in names]
    lines += ["  </landmarks>", "  <images>"]
    for image, records in groupby(range(len(data)), data.paths.__getitem__):
        lines.append(f'    <image file="{_escaped(relative_name(image, path.parent))}">')
        for index in records:
            lines.append(f"      <box{_box(data, index, image)}>")
            if label := data.notes[index].get("label"):
                lines.append(f"        <label>{_escaped(label)}</label>")
            lines += [
                f'        <part name="{name}"{_rounded(x=x, y=y)} />'
                for name, (x, y) in zip(names, data.points[index].tolist())
                if not math.isnan(x)
            ]
            lines.append("      </box>")
        lines.append("    </image>")
    return "\n".join([*lines, "  </images>", "</dataset>", ""]).encode()


def _box(data: Dataset, index: int, image: Path) -> str:
    if data.boxes is None:
        width, height = image_size(image)
        return _rounded(top=0, left=0, width=width, height=height) + ' whole_image="1"'
    left, top, right, bottom = data.boxes[index]
    return _rounded(top=top, left=left, width=right - left + 1, height=bottom - top + 1)
