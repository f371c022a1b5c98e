"""Learning a detector from the same labels as the cascade."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from esrjax._base.threads import ordered_map
from esrjax.cascade.model import Model
from esrjax.data.dataset import Dataset
from esrjax.data.images import ImageLike, image_size, rgb
from esrjax.detector.model import Detector, Search
from esrjax.geometry import boxes as box_tools
from esrjax.geometry import frames as frame_tools
from esrjax.inference.matching import match_all
from esrjax.inference.scanning import SURE
from esrjax.learning.config import Config
from esrjax.learning.detection import Scenes, Settings
from esrjax.training.checkpoints import Checkpoints
from esrjax.training.detector_run import DetectorRun
from esrjax.training.planning import Plan
from esrjax.training.scenes import Photo, scenes_of

logger = logging.getLogger(__name__)

_ROOM = 1.4  # Sizes are searched this far past those of the data.
_LEAST_SIZE = 10.0
_THINNEST = 0.4
_SPAN = 28.0  # Of a round object. A long one gets more, to have as many cells.
_STEPS = 2500, 100, 18_000  # The fewest, which serve so many objects; and the most.
_SAMPLED_PHOTOS = 9
_LEAST_COLOUR = 2.0  # In grey levels.
_CHECKED_PHOTOS = 120
_HIGHEST_CUT = 3.0
_MISS_WEIGHT = 2.0  # β² of the F-score. A false alarm is sooner put right than a miss.
_LEAST_FOUND = 1 / 3


def settings_for(objects: int, config: Config) -> Settings:
    """A larger set has more to teach."""
    fewest, served, most = _STEPS
    steps = config.detector_steps or int(np.clip(fewest * (objects / served) ** 0.6, fewest, most))
    return Settings(steps=steps, rounds=min(steps, 10))


def scenes_for(plan: Plan, config: Config, held: np.ndarray | None = None) -> Scenes:
    """The plan's photos, but for those of the records that are `held` out."""
    data, sides = plan.data, np.array([image_size(image) for image in plan.data.images], float)
    if plan.frames is None:
        assert data.boxes is not None
        frames = frame_tools.of_boxes(data.boxes)
        extents = (data.boxes[:, 2:] - data.boxes[:, :2]) / frame_tools.sizes(frames)[:, None]
    else:
        frames = plan.frames
        bounds = box_tools.around(frame_tools.to_units(frames, data.points))
        extents = bounds[:, 2:] - bounds[:, :2]
    width, height = np.maximum(np.median(extents, axis=0), _THINNEST).round(2).tolist()
    least, most = np.quantile(frame_tools.sizes(frames), (0.01, 0.99)).tolist()
    search = Search(
        span=float(round(_SPAN / min(width * height, 1) ** 0.3)),
        smallest=max(least / _ROOM, _LEAST_SIZE),
        largest=max(most, _LEAST_SIZE) * _ROOM,
        photo=float(np.median(sides.prod(axis=1)) ** 0.5),
        width=width,
        height=height,
        colour=_is_colourful(data),
    )
    photos = [
        Photo(data.images[own[0]], frames[own])
        for own in data.records_by_photo
        if held is None or not held[own].any()
    ]
    photos += [Photo(image, frames[:0]) for image in data.backgrounds]
    mirror = plan.handed or (bool(plan.scheme.mirror) and config.mirror is not False)
    return scenes_of(photos, search, turn=plan.turn, mirror=mirror)


def _is_colourful(data: Dataset) -> bool:
    """Whether hues vary within most of a few photos. A tinted grey one has none to go by."""

    def variation(image: ImageLike) -> float:
        small = cv2.resize(rgb(image), (64, 64), interpolation=cv2.INTER_AREA).reshape(-1, 3)
        # What is left once the colours' own main axis is taken out.
        return float(np.linalg.eigvalsh(np.cov(small.T))[1])

    sample = data.images[:: max(len(data) // _SAMPLED_PHOTOS, 1)]
    return bool(np.median(list(ordered_map(variation, sample))) > _LEAST_COLOUR**2)


def learnt(
    run: DetectorRun, checkpoints: Checkpoints | None, on_round: Callable[[int, int], None] | None
) -> Detector:
    if checkpoints and (state := checkpoints.restore_detector(run.state)):
        run = replace(run, state=state)
        logger.info("Resuming the detector after round %d.", int(state.done))
    for run in run.rounds():  # noqa: B020
        if checkpoints:
            checkpoints.save_detector(run.state)
        if on_round:
            on_round(int(run.state.done), run.settings.rounds)
    return run.finish()


def _some_photos(data: Dataset, chosen: np.ndarray) -> Dataset:
    photos = [own for own in data.records_by_photo if chosen[own].all()]
    records = np.concatenate(photos[:: math.ceil(len(photos) / _CHECKED_PHOTOS)])
    return replace(data[records], backgrounds=())


def with_threshold(model: Model, detector: Detector, data: Dataset, held: np.ndarray) -> Model:
    """The model with its detector, whose scores are lowered as far as that pays in training photos.

    How high a false alarm scores depends on the clutter, and on how many objects went unlabelled.
    """
    matches = match_all(replace(model, detector=detector), sample := _some_photos(data, ~held))
    cuts = np.linspace(0, _HIGHEST_CUT, 31)[:, None]
    found, invented = (
        (each > SURE + cuts).sum(axis=1) for each in (matches.scores, matches.invented)
    )
    cut = cuts[np.argmax(found / (_MISS_WEIGHT * len(sample) + found + invented)), 0]
    return replace(model, detector=detector.stricter(cut))


def checked(model: Model, data: Dataset, held: np.ndarray) -> Model:
    """The model, with what it finds in the held-out photos, or in others where there are none."""
    matches = match_all(model, sample := _some_photos(data, held | ~held.any()))
    figures = (
        f"finds {len(matches.records)} of {len(sample)} objects, and {len(matches.invented)} that "
        f"are not labelled, in {'held-out' if held.any() else 'its own training'} photos."
    )
    logger.info("The detector %s", figures)
    origin = model.origin.after(f"Its detector {figures}")
    if len(matches.records) < _LEAST_FOUND * len(sample):
        failure = (
            f"Training failed: the model {figures} The labels may not match the images: see "
            "`esrjax info DATA --draw check.png`. If they do, label more images, and every object "
            "in each."
        )
        logger.warning("%s", failure)
        origin = replace(origin, failure=failure)
    return replace(model, origin=origin)
