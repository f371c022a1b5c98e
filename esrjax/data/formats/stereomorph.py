"""StereoMorph's shape files: one for each image, of the same name. Its y runs downward."""

import re
from pathlib import Path

from esrjax._base.errors import InputError, blaming
from esrjax.data.paths import files_in, find_images
from esrjax.data.records import Annotations, Record
from esrjax.data.text import numbers, read_text

# The tags look like XML, but their attributes have no quotes.
_LANDMARKS = re.compile(r"<landmarks\.pixel\b([^>]*)>([^<]*)(</)?", re.IGNORECASE)
_SCALE = re.compile(r"<scaling\s[^>]*>\s*([\d.e+-]+)\s*<", re.IGNORECASE)


def read(path: Path) -> Annotations:
    texts = {}
    for file in files_in(path, ".txt") if path.is_dir() else [path]:
        with blaming(file):
            if "<shapes" in (text := read_text(file)).lower():
                texts[file] = text
    records, folder = [], path if path.is_dir() else path.parent
    for (file, text), image in zip(texts.items(), find_images([f.stem for f in texts], folder)):
        with blaming(file):
            records.append(_record(file.name, image, text))
    return Annotations(records, list(texts))


def _record(label: str, image: Path, text: str) -> Record:
    found = _LANDMARKS.search(text)
    tag, body = (found[1].lower(), found[2]) if found else ("", "")
    if found and not found[3]:
        raise InputError("the file seems to be cut short.")
    if "type=array" in tag:
        raise InputError("it has the landmarks of several views. Give files of one image each.")
    rows = [line.rsplit(None, 2) for line in map(str.strip, body.split("\n")) if line]
    rows = rows[1:] if "colnames=true" in tag else rows
    if "rownames=false" in tag:
        rows = [[str(number), *row] for number, row in enumerate(rows)]
    stated = re.search(r"nrow=(\d{1,9})", tag)
    if any(len(row) != 3 for row in rows) or (stated and int(stated[1]) != len(rows)):
        raise InputError("landmarks.pixel needs `nrow` lines, each with a name, x and y.")
    names = tuple(row[0] for row in rows)
    points = numbers([cell for row in rows for cell in row[1:]], lambda at: names[at // 2])
    notes = {"SCALE": scale[1]} if (scale := _SCALE.search(text)) else {}
    return Record(label, image, points.reshape(-1, 2), notes=notes, names=names)
