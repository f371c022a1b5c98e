"""Aligning many image files, where one bad file must not stop the rest."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from esrjax._base.errors import InputError, blaming
from esrjax._base.threads import ordered_map
from esrjax.cascade.model import Model
from esrjax.data.box_table import read_box_table
from esrjax.data.crops import Crop
from esrjax.data.images import read_image
from esrjax.data.paths import find_images
from esrjax.geometry.boxes import Box, box_in
from esrjax.inference.alignment import align_batch
from esrjax.inference.doubts import doubts
from esrjax.inference.finding import detector_of, find
from esrjax.inference.fitting import Alignment, align_crop


@dataclass(frozen=True, eq=False)
class PhotoResult:
    """A photo's objects and, once they are in a dataset, their `records` there."""

    photo: Path
    boxes: np.ndarray
    alignment: Alignment
    records: Sequence[int] = ()


def landmark_doubts(model: Model, result: PhotoResult) -> np.ndarray:
    """For each object and landmark. A model of format 1 has only its confidence to go by."""
    found = result.alignment
    if found.uncertainty is None:
        return np.outer(2 - found.confidence, np.ones(model.landmarks))
    return doubts(model, result.boxes, found.points, found.uncertainty)


def align_photos(
    model: Model,
    photos: Sequence[Path],
    boxes: Mapping[Path, Sequence[Box]] | None = None,
    *,
    smallest: float | None = None,
    sideways: bool = False,
    starts: int | None = None,
) -> Iterator[PhotoResult | InputError]:
    """Each photo's result in turn, or what was wrong with it."""
    if boxes is None:
        detector_of(model)

    def attempt(photo: Path) -> PhotoResult | InputError:
        try:
            image = read_image(photo, colour=model.reads_colour)
            with blaming(photo):
                if boxes is None:
                    found = find(model, image, smallest=smallest, sideways=sideways, starts=starts)
                    return PhotoResult(photo, found.boxes, found.alignment)
                if photo not in boxes:
                    raise InputError("the table of boxes has no row for this image.")
                own = np.array([box_in(image, box) for box in boxes[photo]])
            return PhotoResult(
                photo, own, align_batch(model, [image] * len(own), own, starts=starts)
            )
        except InputError as error:
            return error

    # The cascade compiles while the first photo is read and searched.
    with ThreadPoolExecutor(1) as pool:
        blank = np.zeros((model.framing.height, model.framing.width), np.uint8)
        pool.submit(align_crop, model, Crop(blank, (0, 0), 1), starts)
        yield from ordered_map(attempt, photos)


def boxes_for(photos: Sequence[Path], table: Path) -> dict[Path, list[Box]]:
    """Each photo's rows in a table of boxes.

    A row names a photo relative to the table, to the working folder, or to the photos' folder if
    they share one.
    """
    wanted = {photo.resolve(): photo for photo in photos}
    folders = {photo.parent for photo in photos}
    homes = [table.parent, Path(), *(folders if len(folders) == 1 else ())]
    names, rows = zip(*read_box_table(table))
    boxes: dict[Path, list[Box]] = {}
    with blaming(table):
        # The photos' own folder is asked first, so that no search wanders elsewhere.
        found = find_images(names, homes[-1], homes[:-1])
    for name, box, image in zip(names, rows, found):
        # A path that exists as written means that file, even if one of the same name is wanted.
        exact = [path for home in homes if os.path.isfile(path := home / name)]  # noqa: PTH113
        if photo := next(filter(None, (wanted.get(p.resolve()) for p in exact or [image])), None):
            boxes.setdefault(photo, []).append(box)
    return boxes
