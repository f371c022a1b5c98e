"""Training the bundled face detectors.

Where a photo has only boxes, the model's own cascade gives each face's exact frame, so those
frames are model-labelled.
"""

from collections.abc import Sequence
from dataclasses import replace

import face_boxes
import jax
import numpy as np

import esrjax
from esrjax.detector.model import Detector, Search
from esrjax.geometry import frames
from esrjax.geometry.boxes import sizes
from esrjax.inference.finding import find
from esrjax.inference.scanning import SURE
from esrjax.learning.detection import Settings
from esrjax.training.detector_run import DetectorRun
from esrjax.training.scenes import Photo, scenes_of

SEARCH = Search(span=28.0, smallest=22.0, largest=1e6, photo=1.0)
SETTINGS = Settings(steps=80_000, rounds=40, canvases=24, width=48)
TURN = 55.0

# The detector's frame is the kind of box that dlib's HOG detector gives. Here are its usual
# centre and size in the bundled model's frame, and in a box from forehead to chin.
IN_MODELS_FRAME = frames.frames_at(np.array(-0.062j), 1.06)
IN_TALL_BOX = frames.frames_at(np.array(0.047j), 0.93)
_LENIENCE = 1.0
_GOOD_FIT = 0.5
_SAME_FACE = 0.25


def frames_of(model: esrjax.Model, points: np.ndarray) -> np.ndarray:
    return frames.composed(frames.fitted(np.asarray(model.mean_shape), points), IN_MODELS_FRAME)


def surer(fine: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """Where frames from landmarks can stand for those from boxes. In a profile they stray."""
    apart = abs(frames.centres(fine) - frames.centres(rough)) / frames.sizes(rough)
    return np.hypot(apart, np.log(frames.sizes(fine) / frames.sizes(rough))) < _SAME_FACE


def from_boxes(model: esrjax.Model, photo: face_boxes.Boxed) -> Photo:
    real = sizes(photo.boxes) > 0
    chosen, wanted = (
        frames.composed(frames.of_boxes(photo.boxes[real]), IN_TALL_BOX),
        ~photo.ignored[real],
    )
    rough, angled = chosen[wanted], wanted.copy()
    image = esrjax.read_image(photo.path)
    found = esrjax.align_batch(model, [image] * len(rough), frames.squares(rough))
    fine = frames_of(model, found.points)
    angled[wanted] = sure = (found.confidence > _GOOD_FIT) & surer(fine, rough)
    chosen[angled] = fine[sure]
    return Photo(photo.path, chosen, wanted, angled)


def from_landmarks(model: esrjax.Model, data: esrjax.Dataset) -> list[Photo]:
    fine, rough = frames_of(model, data.points), frames.of_boxes(data.boxes)
    turned = frames.frames_at(
        frames.centres(rough), frames.sizes(rough) * np.sign(frames.axes(fine))
    )
    chosen = np.where(surer(fine, rough)[:, None, None], fine, turned)
    return [Photo(image, own[None], searched=False) for image, own in zip(data.images, chosen)]


def trained(photos: Sequence[Photo], terms: str, settings: Settings = SETTINGS) -> Detector:
    scenes = scenes_of(photos, SEARCH, turn=TURN, mirror=True)
    for run in DetectorRun.start(scenes, settings, jax.random.key(0)).rounds():
        print(f"Round {run.state.done} of {settings.rounds}", flush=True)
    placement = np.linalg.inv(np.r_[IN_MODELS_FRAME, [[0, 0, 1]]])[:2].astype(np.float32)
    return replace(run.finish(), placement=placement, terms=terms)


def with_threshold(
    model: esrjax.Model, detector: Detector, photos: Sequence[face_boxes.Boxed], allowed: float
) -> esrjax.Model:
    """With the lowest threshold that gives the `allowed` false alarms to a held-out photo."""
    lenient, alarms = replace(model, detector=detector.stricter(-_LENIENCE)), []
    for photo in photos:
        found = find(lenient, esrjax.read_image(photo.path))
        alarms += list(found.scores[face_boxes.outcomes(photo, found.boxes) < 0])
    cut = sorted(alarms, reverse=True)[round(allowed * len(photos))] - SURE - _LENIENCE
    return replace(model, detector=detector.stricter(cut))
