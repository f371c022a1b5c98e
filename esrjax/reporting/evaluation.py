"""Scoring a model on annotated images."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from esrjax._base.arrays import known_mean
from esrjax._base.errors import InputError, listed
from esrjax.cascade.model import Model
from esrjax.data.crops import Crop
from esrjax.data.dataset import Dataset
from esrjax.data.images import fingerprint
from esrjax.data.scales import scale_of
from esrjax.geometry.boxes import follow_the_landmarks
from esrjax.geometry.frames import squares
from esrjax.geometry.metrics import (
    Normaliser,
    area_under_curve,
    landmark_errors,
    usual_normaliser,
)
from esrjax.inference.alignment import crop
from esrjax.inference.finding import detector_of
from esrjax.inference.fitting import Alignment, align_crops
from esrjax.inference.locating import BoxChoice, in_order_of, usual_source, with_boxes
from esrjax.inference.matching import match_all

logger = logging.getLogger(__name__)

_SUSPECT = 3.0  # Times the usual error.


class NothingFound(InputError):
    """The model's detector has missed every labelled object."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The errors on the records of `data`, in percent of a length or in pixels.

    Attributes:
        data: The records that were scored.
        result: Their alignments.
        landmark_errors: NaN where a landmark is not labelled.
        normaliser: What the errors are measured against.
        limit: A record with a larger error fails. The curve under `auc` ends there too.
        trained_on: The number of records whose photo the model learnt from.
        left_out: The number that could not be scored.
        boxes_from_truth: Whether the boxes give the answer away in part.
        missed: The labelled objects that the detector did not find. They have no part in the
            errors. None if the objects were framed some other way.
        invented: The results that match no label.
        scale: A pixel's size in real units, if that is to stand for the records' own `SCALE`.
    """

    data: Dataset
    result: Alignment
    landmark_errors: Float[np.ndarray, "records landmarks"]
    normaliser: Normaliser
    limit: float
    trained_on: int
    left_out: int
    boxes_from_truth: bool
    missed: int | None = None
    invented: int | None = None
    scale: float | None = None

    @property
    def errors(self) -> Float[np.ndarray, " records"]:
        return known_mean(self.landmark_errors, axis=1)

    @property
    def mean(self) -> float:
        return float(self.errors.mean())

    @property
    def median(self) -> float:
        return float(np.median(self.errors))

    @property
    def failure_rate(self) -> float:
        return float((self.errors > self.limit).mean())

    @property
    def auc(self) -> float:
        return area_under_curve(self.errors, self.limit)

    @property
    def by_landmark(self) -> Float[np.ndarray, " landmarks"]:
        return known_mean(self.landmark_errors, axis=0)

    @property
    def in_units(self) -> Float[np.ndarray, "records landmarks"]:
        """The errors in real units. NaN for a record that has no scale."""
        scales = np.array([scale_of(notes, self.scale) for notes in self.data.notes])
        return np.linalg.norm(self.result.points - self.data.points, axis=2) * scales[:, None]

    def suspects(self, count: int = 20) -> list[dict[str, Any]]:
        """The records whose labels lie furthest from the results, against what is usual.

        Each has the `landmarks` that are nearly as far off as its worst, and that one's `error`.
        """
        errors, suspects = self.landmark_errors, []
        usual = np.ma.median(np.ma.masked_invalid(errors), axis=0).filled(0)
        ratios = np.nan_to_num(errors / (usual + np.nanmedian(errors) + 1e-9) * 2)
        names = self.data.landmark_names or range(self.data.landmarks)
        for record in np.argsort(-ratios.max(axis=1), kind="stable")[:count]:
            order = np.argsort(-(own := ratios[record]))
            if own.max() > _SUSPECT:
                suspect = {
                    "record": self.data.names[record],
                    "image": str(image)
                    if isinstance(image := self.data.images[record], Path)
                    else None,
                    "landmarks": [names[index] for index in order if own[index] > own.max() / 2],
                    "error": float(errors[record, order[0]]),
                    "times_usual": float(own.max()),
                }
                suspects.append(suspect)
        return suspects

    @property
    def detection(self) -> dict[str, float]:
        """What was found, missed and invented. Empty if the model did not look for objects."""
        if self.missed is None or self.invented is None:
            return {}
        counts = {
            "found": (found := len(self.data)),
            "missed": self.missed,
            "invented": self.invented,
        }
        return counts | {
            "recall": found / (found + self.missed),
            "precision": found / (found + self.invented),
        }

    def summary(self) -> dict[str, Any]:
        """The figures, ready for JSON."""
        names = "normaliser mean median limit failure_rate auc trained_on left_out boxes_from_truth"
        figures = {
            "records": len(self.data),
            **self.detection,
            **{name: getattr(self, name) for name in names.split()},
            "by_landmark": _for_json(self.by_landmark),
        }
        if not np.isnan(real := self.in_units).all():
            figures["mean_in_units"] = float(known_mean(known_mean(real, axis=1), axis=0))
            figures["by_landmark_in_units"] = _for_json(known_mean(real, axis=0))
        return figures


def _for_json(errors: np.ndarray) -> list[float | None]:
    return [None if np.isnan(error) else float(error) for error in errors]


def evaluate(
    model: Model,
    data: Dataset,
    *,
    normaliser: Normaliser | None = None,
    limit: float = 10.0,
    starts: int | None = None,
    boxes: BoxChoice | None = None,
    scale: float | None = None,
) -> Evaluation:
    """Align every record, framed as the model was in training, and measure the error.

    Where the model finds its own objects, a result matches a record if its mean distance from the
    labels is under a fifth of the object's length.

    Args:
        model: A trained model.
        data: Labelled images that it has not learnt from.
        normaliser: The length that errors are a percentage of. The default is the distance between
            the pupils for faces, and else the box's size.
        limit: A record with a larger error counts as a failure.
        starts: As for `align`.
        boxes: Frames the records another way, as it does in `train`.
        scale: A pixel's size in real units. By default each record's `SCALE` gives it, if any.

    >>> esrjax.evaluate(model, data, normaliser="pixels").mean < 1
    True
    """
    data = in_order_of(model, data)
    if not 0 < limit < np.inf:
        raise InputError(f"the failure limit must be a positive number, not {limit}.")
    scheme, _ = model.scheme, [scale_of(notes, scale) for notes in data.notes]
    normaliser = normaliser or usual_normaliser(scheme)
    total = len(data)
    unit_boxes = np.tile([0.0, 0, 1, 1], (total, 1))
    measurable = landmark_errors(data.points, data.points, unit_boxes, normaliser, scheme)
    scorable = ~np.isnan(measurable).all(axis=1)
    if not scorable.any():
        raise InputError(f"no record has the landmarks that {normaliser} error needs.")
    if names := [name for name, ok in zip(data.names, scorable) if not ok]:
        logger.warning("Left out for want of the landmarks to score them: %s.", listed(names))
    data, source, matches = data[scorable], boxes or usual_source(model, data), None
    scored = len(data)
    if source == "detector":
        if detector_of(model) is None:
            raise InputError("this model has no detector. It reads the whole image.")
        if not len((matches := match_all(model, data, starts)).records):
            raise NothingFound(
                f"the model finds none of these {scored} objects, and invents "
                f"{len(matches.invented)}."
            )
        data, result = data[matches.records], matches.alignment
        frames = squares(matches.frames) if data.boxes is None else data.boxes
        fingerprints: Any = data.map_images(lambda _, image: fingerprint(image))
    else:
        frames = (data := with_boxes(data, source)).boxes  # type: ignore[assignment]

        def visit(record: int, image: np.ndarray) -> tuple[Crop, str]:
            photo = data.images[record] if model.reads_colour and model.framing.upright else image
            return crop(model, photo, frames[record]), fingerprint(image)

        crops, fingerprints = zip(*data.map_images(visit))
        result = align_crops(model, crops, starts=starts)
    seen = set(model.origin.photos.split())
    trained_on = sum(photo in seen for photo in fingerprints)
    if trained_on:
        logger.warning(
            "The model was trained on %d of these %d images, so the error flatters it.",
            trained_on,
            len(data),
        )
    read_off = not (matches or model.framing.upright)
    if from_truth := read_off and (
        source == "landmarks" or follow_the_landmarks(frames, data.points)
    ):
        logger.warning("The boxes follow the true landmarks, so the error flatters the model.")
    errors = landmark_errors(result.points, data.points, frames, normaliser, scheme)
    missed, invented = (scored - len(data), len(matches.invented)) if matches else (None, None)
    return Evaluation(
        data,
        result,
        errors,
        normaliser,
        limit,
        trained_on,
        total - scored,
        from_truth,
        missed,
        invented,
        scale,
    )
