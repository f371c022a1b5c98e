"""The pictures that are written for each aligned photo: a drawing, and upright face crops."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from esrjax._base.errors import InputError
from esrjax._base.files import prepare_folder
from esrjax.data.images import read_image, write_image
from esrjax.data.paths import output_stems
from esrjax.inference.photos import PhotoResult
from esrjax.reporting.drawing import draw

_CROP_NAME = re.compile(r"(.*)\.face[1-9][0-9]*\.png", re.DOTALL)


class PictureFiles:
    """Making one checks that the pictures of `photos` can be written, and would destroy nothing."""

    def __init__(
        self,
        photos: Sequence[Path],
        drawings: Path | None,
        crops: Path | None,
        cut: Callable[[np.ndarray, np.ndarray], np.ndarray],
        *,
        force: bool,
        inputs: Sequence[Path],
    ) -> None:
        self._stems, self._drawings = output_stems(photos), drawings
        self._crops, self._cut = crops, cut
        self._old_crops: dict[str, list[str]] = {}
        sources = {photo.parent.resolve() for photo in photos}
        for folder in filter(None, (drawings, crops)):
            if folder.resolve() in sources:
                raise InputError(f"{folder} is an input of this command. Write pictures elsewhere.")
            if any(folder.glob("*.[pP][tT][sS]")):
                raise InputError(f"{folder} holds labelled photos. Write pictures elsewhere.")
        stems = self._stems.values()
        if drawings:
            prepare_folder(drawings, [f"{stem}.png" for stem in stems], force=force, inputs=inputs)
        if crops:
            for path in crops.glob("*.png"):
                if name := _CROP_NAME.fullmatch(path.name):
                    self._old_crops.setdefault(name[1], []).append(path.name)
            names = [
                name for stem in stems for name in self._old_crops.get(stem, [f"{stem}.face1.png"])
            ]
            prepare_folder(crops, names, force=force, inputs=inputs)

    def write(self, result: PhotoResult) -> None:
        stem, shapes = self._stems[result.photo], result.alignment.points
        if not (self._drawings or self._crops):
            return
        image = read_image(result.photo, colour=True)
        if self._drawings:
            drawn = draw(image, shapes, result.boxes, result.alignment.uncertainty)
            write_image(self._drawings / f"{stem}.png", drawn)
        if self._crops:
            names = [f"{stem}.face{number}.png" for number in range(1, len(shapes) + 1)]
            for name, points in zip(names, shapes):
                write_image(self._crops / name, self._cut(image, points))
            for stale in {*self._old_crops.get(stem, ())} - {*names}:
                (self._crops / stale).unlink()
