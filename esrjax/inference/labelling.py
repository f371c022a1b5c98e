"""Predictions as annotations, to correct in a labelling tool and train on."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress, count
from pathlib import Path
from statistics import median

import numpy as np

from esrjax._base.arrays import known_mean
from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.data.axes import Axes
from esrjax.data.dataset import Dataset
from esrjax.data.headers import Header
from esrjax.data.images import as_image
from esrjax.geometry.boxes import Box
from esrjax.inference.alignment import align_all, align_batch
from esrjax.inference.locating import in_order_of
from esrjax.inference.photos import PhotoResult

logger = logging.getLogger(__name__)

_COMPARED = 9


def as_records(model: Model, results: Sequence[PhotoResult]) -> tuple[Dataset, list[PhotoResult]]:
    """A record for each object that was found, and the results with their records' numbers."""
    data = Dataset(
        [result.photo for result in results for _ in result.boxes],
        np.concatenate([result.alignment.points for result in results]),
        None if model.framing.boxes == "image" else np.concatenate([r.boxes for r in results]),
        landmark_names=model.scheme.names,
        notes=[{"confidence": round(float(c), 4)} for r in results for c in r.alignment.confidence],
    )
    numbers = count()
    return data, [replace(r, records=[next(numbers) for _ in r.boxes]) for r in results]


class Filling:
    """An annotation file's records, as predictions fill them in. Labelled points stay.

    With `anew`, every point is predicted. With `show_all`, complete records get a result too.
    A labelled point has an uncertainty of 0.
    """

    def __init__(
        self, model: Model, data: Dataset, *, anew: bool = False, show_all: bool = False
    ) -> None:
        self._model, self._data = model, in_order_of(model, data) if data.landmarks else data
        self._points = np.full((len(data), model.landmarks, 2), np.nan)
        self._notes, self._anew = list(data.notes), anew
        if data.landmarks:
            self._points[:] = self._data.points
        self._open: dict[Path, list[int]] = {}
        for index, (photo, points) in enumerate(zip(data.paths, self._points)):
            if anew or show_all or np.isnan(points).any():
                self._open.setdefault(photo, []).append(index)
        if data.known.any() and not anew:
            logger.info(
                "Keeping the %d labelled points, and filling in %d. --replace predicts all anew.",
                data.known.sum(),
                np.isnan(self._points[..., 0]).sum(),
            )

    def to_predict(self) -> tuple[list[Path], dict[Path, list[Box]] | None]:
        """The photos that want landmarks, and their boxes if there are any."""
        data, photos = self._data, list(self._open)
        if data.boxes is not None and self._model.framing.boxes != "image":
            return photos, {p: list(map(tuple, data.boxes[own])) for p, own in self._open.items()}
        for first, *others in data.records_by_photo:
            if others and data.images[first] in self._open:
                raise InputError(
                    f"{data.names[first]} shares its image with another record, and nothing says "
                    "which object is which. Give boxes, and a model that was trained from boxes."
                )
        return photos, None

    def take(self, result: PhotoResult) -> PhotoResult:
        """Fill a photo's records in. Returns the result with their labelled points in it."""
        found, indices = result.alignment, self._open[result.photo]
        if len(found.points) != len(indices):
            there = f"{len(found.points)} {self._model.scheme.noun}s"
            logger.warning("%s shows %s, so it is left as it was.", result.photo, there)
            return result
        predicted = self._anew | np.isnan(self._points[indices])
        self._points[indices] = np.where(predicted, found.points, self._points[indices])
        for index, confidence in compress(
            zip(indices, found.confidence), predicted.any(axis=(1, 2))
        ):
            self._notes[index] = {**self._notes[index], "confidence": round(float(confidence), 4)}
        uncertainty = None if found.uncertainty is None else found.uncertainty * predicted[..., 0]
        found = replace(found, points=self._points[indices], uncertainty=uncertainty)
        return replace(result, alignment=found, records=indices)

    def dataset(self) -> Dataset:
        """The records in their order, and with their notes."""
        names = self._data.landmark_names or self._model.scheme.names
        return replace(
            self._data, points=self._points, notes=tuple(self._notes), landmark_names=names
        )


def seems_upside_down_to(model: Model, data: Dataset) -> bool:
    """Whether the model's own predictions lie much nearer to the labels once y is reversed."""
    labelled = np.flatnonzero(data.known.any(axis=1))
    gaps = []
    for index in labelled[:_COMPARED]:
        with suppress(InputError):  # Whoever needs the image will report it.
            record = in_order_of(model, data[index])
            image, points = as_image(record.images[0], colour=model.reads_colour), record.points[0]
            box = (
                record.boxes[0]
                if record.boxes is not None and model.framing.boxes != "image"
                else None
            )
            flip = Axes(y_up=True).on([Header(image.shape[1::-1])]).to_pixels
            other_box = None if box is None else flip(box[None])[0]
            gaps.append(
                [
                    _gap(model, image, points, box),
                    _gap(model, image, flip(points[None])[0], other_box),
                ]
            )
    return bool(gaps) and 2 * median(other for _, other in gaps) < median(own for own, _ in gaps)


def _gap(model: Model, image: np.ndarray, points: np.ndarray, box: np.ndarray | None) -> float:
    """The mean distance from the labelled points to those of the nearest object found."""
    found = (
        align_all(model, image)[1] if box is None else align_batch(model, [image], [box])
    ).points
    return known_mean(np.linalg.norm(found - points, axis=2), axis=1).min(initial=np.inf)
