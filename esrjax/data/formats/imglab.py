"""dlib's XML, as its tool imglab writes it.

dlib reads whole pixels only and passes over attributes that it does not know. So we write rounded
values with the exact ones beside them, and trust those while the two still agree. It ignores EXIF,
so coordinates are of the pixels as stored. A box covers `width` whole pixels from `left`.
"""

import html
import logging
import math
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import numpy as np

from esrjax._base.errors import InputError, blaming
from esrjax.data.axes import Axes
from esrjax.data.dataset import Dataset
from esrjax.data.headers import Header, read_header
from esrjax.data.paths import find_images, relative_name
from esrjax.data.records import Annotations, Record
from esrjax.data.text import numbers, read_text, written

logger = logging.getLogger(__name__)

HOLDS = frozenset({"boxes", "landmark names", "backgrounds", "label"})
_AXES = Axes(stored=True)
_NOT_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")
_CHUNK = 1 << 16


def read(path: Path) -> Annotations:
    document, found, ignored = Element(""), [], 0
    for image in _images(read_text(path), document):
        name, boxes = image.get("file", ""), image.findall("box")
        kept = [(number, box) for number, box in enumerate(boxes, 1) if not _ignored(box)]
        ignored += len(boxes) - len(kept)
        own = [_record(f"box {number} of {name}", box) for number, box in kept]
        found.append((name, own if boxes else None))
    if ignored:
        logger.warning("Left out %d boxes that %s marks as `ignore`.", ignored, path.name)
    records, backgrounds = [], []
    for (_, objects), photo in zip(found, find_images([name for name, _ in found], path.parent)):
        backgrounds += [photo] if objects is None else []
        for record in objects or ():
            record.image = photo
            records.append(record)
    declared = [entry.get("name", "") for entry in document.iterfind("*/landmarks/landmark")]
    # Release 0.1 wrote this list too, without the attribute, and the points as displayed.
    displayed = declared and document.find("*/landmarks[@pixels]") is None
    return Annotations(records, [path], Axes() if displayed else _AXES, declared, (), backgrounds)


def _images(text: str, document: Element) -> Iterator[Element]:
    """Each `<image>` once it is parsed, as a tree of them all is slow. The rest goes in `document`.

    Given text, the parser passes over the declared encoding, which imglab states wrongly.
    """
    builder, text = TreeBuilder(), text.lstrip()
    root, parser = builder.start("", {}), XMLParser(target=builder)
    try:
        for start in range(0, len(text), _CHUNK):
            parser.feed(text[start : start + _CHUNK])
            if (listing := root.find("*/images")) is not None:
                yield from (child for child in listing[:-1] if child.tag == "image")
                del listing[:-1]
        parser.close()
    except ParseError as error:
        raise InputError(f"this is not well-formed XML: {error}.") from None
    if root.find("*/images") is None:
        raise InputError("this is not dlib's XML, which has <images> in a <dataset>.")
    yield from root.iterfind("*/images/image")
    document.extend(root)


def _ignored(box: Element) -> bool:
    return box.get("ignore", "0").strip().lower() not in ("0", "false", "")


def _values(elements: list[Element], *names: str) -> np.ndarray:
    """A row for each element, and a column for each attribute."""
    attributes = [element.attrib for element in elements]
    try:
        cells = [own[name] for name in names for own in attributes]
    except KeyError as error:
        raise InputError(f"a <{elements[0].tag}> has no {error}.") from None
    exact_names = [f"exact_{name}" for name in names]
    exact = [own.get(e) or own[n] for e, n in zip(exact_names, names) for own in attributes]
    values = numbers(cells, lambda at: names[at // len(elements)])
    if exact != cells:
        finer = numbers(exact, lambda at: exact_names[at // len(elements)])
        values = np.where(np.abs(finer - values) <= 0.5, finer, values)
    return values.reshape(len(names), -1).T


def _record(label: str, box: Element) -> Record:
    parts = box.findall("part")
    with blaming(label):
        left, top, width, height = _values([box], "left", "top", "width", "height")[0].tolist()
        points = _values(parts, "x", "y")
    sides = left - 0.5, top - 0.5, left + width - 0.5, top + height - 0.5
    notes = {"label": text} if (text := box.findtext("label")) else {}
    names = tuple([part.get("name", "") for part in parts])
    return Record(label, Path(), points, None if box.get("whole_image") else sides, notes, names)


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
    photos = {
        photo: read_header(photo) if photo.exists() or data.boxes is None else Header((1, 1))
        for photo in dict.fromkeys(data.paths)
    }
    headers = [photos[photo] for photo in data.paths]
    wholes = np.array([(0, 0, *header.size) for header in headers]) - 0.5
    placement, stand_in = _AXES.on(headers), ' whole_image="1"' * (data.boxes is None)
    points = placement.to_file(data.points).tolist()
    boxes = (placement.to_file(wholes if data.boxes is None else data.boxes) + 0.5).tolist()

    def opening(image: Path) -> str:
        return f'    <image file="{_escaped(relative_name(image, path.parent))}">'

    # A tree of millions of elements would take several times as long as these lines.
    lines = ["<?xml version='1.0' encoding='utf-8'?>", "<dataset>", '  <landmarks pixels="stored">']
    lines += [f'    <landmark name="{name}" />' for name in names]
    lines += ["  </landmarks>", "  <images>"]
    for image, records in groupby(range(len(data)), data.paths.__getitem__):
        lines.append(opening(image))
        for index in records:
            left, top, right, bottom = boxes[index]
            sides = _rounded(top=top, left=left, width=right - left, height=bottom - top)
            lines.append(f"      <box{sides}{stand_in}>")
            if label := data.notes[index].get("label"):
                lines.append(f"        <label>{_escaped(label)}</label>")
            lines += [
                f'        <part name="{name}"{_rounded(x=x, y=y)} />'
                for name, (x, y) in zip(names, points[index])
                if not math.isnan(x)
            ]
            lines.append("      </box>")
        lines.append("    </image>")
    lines += [f"{opening(image)}</image>" for image in data.backgrounds if isinstance(image, Path)]
    return "\n".join([*lines, "  </images>", "</dataset>", ""]).encode()
