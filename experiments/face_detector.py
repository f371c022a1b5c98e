"""Train the bundled face detector, and put it in the bundled model.

It learns from `detection/train`, `detection/scenes`, 300-W and `poses`. Where a photo has only
boxes, the bundled cascade gives each face's exact frame, so those frames are model-labelled.
"""

from dataclasses import replace
from pathlib import Path

import face_boxes
import jax
import numpy as np
from common import parser

import esrjax
from esrjax.detector.model import Detector, Search
from esrjax.geometry import frames
from esrjax.geometry.boxes import sizes
from esrjax.inference.finding import find
from esrjax.inference.scanning import SURE
from esrjax.learning.detection import Settings
from esrjax.models.bundled import PATH
from esrjax.training.detector_run import DetectorRun
from esrjax.training.scenes import Photo, scenes_of

TERMS = (
    "For research only. The detector was trained on FDDB (Jain and Learned-Miller), WIDER FACE "
    "(Yang et al.), 300-W (iBUG group), AFLW (TU Graz) with the points of MERL-RAV (Kumar et al.), "
    "and scenes from CID22 (Cloudinary)."
)
SEARCH = Search(span=28.0, smallest=22.0, largest=1e6, photo=1.0)
SETTINGS = Settings(steps=100_000, rounds=40, canvases=24, width=48)
TURN = 55.0

# The detector's frame is the kind of box that dlib's HOG detector gives. Here are its usual
# centre and size in the bundled model's frame, and in a box from forehead to chin.
IN_MODELS_FRAME = frames.frames_at(np.array(-0.062j), 1.06)
IN_TALL_BOX = frames.frames_at(np.array(0.047j), 0.93)
_FALSE_ALARMS = 0.05  # To a photo. These are small photos, and a larger one gets more.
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


def photos_in(data: Path, model: esrjax.Model, boxed: list[face_boxes.Boxed]) -> list[Photo]:
    photos = [from_boxes(model, photo) for photo in boxed]
    for name in ("300w", "poses"):
        photos += from_landmarks(model, esrjax.load_dataset(data / name / "train"))
    scenes = sorted((data / "detection/scenes").glob("*.jpg"))
    return photos + [Photo(scene, np.empty((0, 2, 3))) for scene in scenes]


def held_out(boxed: list[face_boxes.Boxed]) -> list[face_boxes.Boxed]:
    """The photos that settings and thresholds were chosen on."""
    return [photo for photo in boxed if photo.path.name.startswith("fddb")][::6]


def trained(data: Path, model: esrjax.Model) -> Detector:
    boxed = face_boxes.load(data / "detection/train")
    spared = {photo.path for photo in held_out(boxed)}
    photos = photos_in(data, model, [photo for photo in boxed if photo.path not in spared])
    scenes = scenes_of(photos, SEARCH, turn=TURN, mirror=True)
    for run in DetectorRun.start(scenes, SETTINGS, jax.random.key(0)).rounds():
        print(f"Round {run.state.done} of {SETTINGS.rounds}", flush=True)
    placement = np.linalg.inv(np.r_[IN_MODELS_FRAME, [[0, 0, 1]]])[:2].astype(np.float32)
    return replace(run.finish(), placement=placement, terms=TERMS)


def with_threshold(model: esrjax.Model, detector: Detector, data: Path) -> esrjax.Model:
    """With the lowest threshold at which false alarms are rare in the held-out photos."""
    photos, alarms = held_out(face_boxes.load(data / "detection/train")), []
    lenient = replace(model, detector=detector)
    for photo in photos:
        found = find(lenient, esrjax.read_image(photo.path))
        alarms += list(found.scores[face_boxes.outcomes(photo, found.boxes) < 0])
    cut = sorted(alarms, reverse=True)[round(_FALSE_ALARMS * len(photos))] - SURE
    return replace(model, detector=detector.stricter(cut))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--out", type=Path, default=PATH)
    options, model = arguments.parse_args(), esrjax.pretrained()
    esrjax.save(with_threshold(model, trained(options.data, model), options.data), options.out)


if __name__ == "__main__":
    main()
