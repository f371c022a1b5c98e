"""Training a cascade for its error alone, and the forms of a data set that experiments need."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import cv2
import jax
import numpy as np

import esrjax
from esrjax.geometry.boxes import centres, moved, sizes
from esrjax.geometry.frames import of_boxes
from esrjax.geometry.metrics import landmark_errors
from esrjax.geometry.schemes import IBUG_68
from esrjax.learning.examples import Examples, LabelledCrops
from esrjax.training import preparation
from esrjax.training.run import Run

_FIVE_LANDMARKS = [36, 45, 30, 48, 54]


@dataclass(frozen=True)
class Outcome:
    """The shapes reached on each test set, in its pixels, and the usual seconds of a stage."""

    shapes: list[np.ndarray]
    stage_seconds: float


def trial(
    training: esrjax.Dataset,
    tests: Sequence[esrjax.Dataset],
    config: esrjax.Config,
    seed: int = 0,
    **parts: Any,
) -> Outcome:
    """The test images go through the stages as they are learnt, as held-out images do.

    So a variant of the method has only training to change, and no model has to be built. The
    `parts` go to `learning.init`.
    """
    key, config = jax.random.key(seed), config.replace(validation=0).checked()
    own, rng = (
        jax.device_get(esrjax.examples(training, config, key=key)),
        np.random.default_rng(seed),
    )
    unseen = reduce(
        add,
        (preparation.cut_crops(test, of_boxes(test.boxes), own.framing, rng)[0] for test in tests),
    )
    examples = Examples.of(LabelledCrops(own.crops, own.truth), unseen, own.framing, own.scheme)
    run, times = Run.start(examples, config, key, **parts), [time.perf_counter()]
    for run, _ in run.stages():  # noqa: B007, B020
        times.append(time.perf_counter())
    units = run.own_state().fits(config)[run.examples.held_out]
    boxes = np.concatenate([test.boxes for test in tests])
    shapes = units * sizes(boxes)[:, None, None] + centres(boxes)[:, None]
    ends = np.cumsum([len(test) for test in tests])
    return Outcome(np.split(shapes, ends[:-1]), float(np.median(np.diff(times))))


def face_error(shapes: np.ndarray, data: esrjax.Dataset) -> float:
    """The mean error, in percent of the distance between the pupils."""
    return float(landmark_errors(shapes, data.points, data.boxes, "inter-pupil", IBUG_68).mean())


def with_rough_boxes(data: esrjax.Dataset) -> esrjax.Dataset:
    rng = np.random.default_rng(0)
    shifts, scales = rng.uniform(-0.1, 0.1, (len(data), 2)), rng.uniform(0.85, 1.15, len(data))
    return replace(data, boxes=moved(data.boxes, shifts, scales))


def warped(data: esrjax.Dataset, matrices: list[np.ndarray], growth: int = 1) -> esrjax.Dataset:
    images, points = [], []
    for path, shape, matrix in zip(data.images, data.points, matrices):
        image = esrjax.read_image(path)
        size = [growth * side for side in image.shape[::-1]]
        images.append(cv2.warpAffine(image, matrix, size, borderValue=int(np.median(image))))
        points.append(shape @ matrix[:, :2].T + matrix[:, 2])
    return esrjax.Dataset(images, points, data.boxes)


def rolled(data: esrjax.Dataset) -> esrjax.Dataset:
    """Each image turned about its box's centre, within ±30°."""
    rng = np.random.default_rng(0)
    return warped(
        data, [cv2.getRotationMatrix2D(c, rng.uniform(-30, 30), 1) for c in centres(data.boxes)]
    )


def with_landmarks(faces: esrjax.Dataset, count: int) -> esrjax.Dataset:
    """So many of the 68 landmarks, or more by interpolation between them. For timings only."""
    if count == len(_FIVE_LANDMARKS):
        return replace(faces, points=faces.points[:, _FIVE_LANDMARKS])
    places = np.linspace(0, faces.landmarks - 1, count)
    places = places if count > faces.landmarks else places.round()
    weights = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(faces.landmarks)))
    return replace(faces, points=weights @ faces.points)
