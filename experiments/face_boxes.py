"""Photos with a box for each face, and how a detector is scored on them."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from esrjax.geometry import frames
from esrjax.geometry.boxes import overlaps

_HIT, _PASSED_OVER = 0.3, 0.15


@dataclass(frozen=True)
class Boxed:
    """The `ignored` faces are too small, or mostly hidden."""

    path: Path
    boxes: np.ndarray
    ignored: np.ndarray


def load(folder: Path) -> list[Boxed]:
    with (folder / "boxes.csv").open(newline="") as file:
        rows = sorted(list(csv.reader(file))[1:])
    photos = []
    for name, own in groupby(rows, key=lambda row: row[0]):
        values = np.array([row[1:] for row in own], float)
        photos.append(Boxed(folder / name, values[:, :4], values[:, 4] > 0))
    return photos


def outcomes(photo: Boxed, found: np.ndarray) -> np.ndarray:
    """For boxes from the best: 1 for a hit, −1 for a false alarm and 0 for one passed over."""
    truth, free = frames.squares(frames.of_boxes(photo.boxes)), ~photo.ignored
    results = np.zeros(len(found), int)
    for index, box in enumerate(frames.squares(frames.of_boxes(found))):
        shared = overlaps(truth, box)
        if (shared * free).max(initial=0) >= _HIT:
            results[index], free[(shared * free).argmax()] = 1, False
        elif (shared * photo.ignored).max(initial=0) < _PASSED_OVER:
            results[index] = -1
    return results


def rates(photos: Sequence[Boxed], found: Sequence[np.ndarray]) -> tuple[float, float]:
    """The recall, and the false alarms for each photo."""
    results = np.concatenate([outcomes(*pair) for pair in zip(photos, found)])
    faces = sum((~photo.ignored).sum() for photo in photos)
    return (results > 0).sum() / faces, (results < 0).sum() / len(photos)
