"""From a photo to its objects. The detector proposes frames, and the cascade judges them."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Float

from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.detector.model import Detector
from esrjax.geometry import boxes as box_tools
from esrjax.geometry import frames as frame_tools
from esrjax.geometry.frames import Frames
from esrjax.inference.faces import face_detector_for
from esrjax.inference.fitting import Alignment, align_frames
from esrjax.inference.scanning import SURE, scan, scan_box

# A fit's confidence raises or lowers the detector's score, by the log of its ratio to this.
NEUTRAL, SAY = 0.02, 0.12
WORST_FIT = 1e-4
SAME_OBJECT = 0.2  # The mean distance between two fits, in frame sizes.
OPPOSITE = 0.05  # The odds that the network has taken head for tail.
_CLEAR_SCORE, _CLEAR_FIT = 1.0, 0.5
PADDING = 0.05
_lent: WeakKeyDictionary[Model, Detector] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Found:
    """The objects in one image, the most certain first."""

    scores: Float[np.ndarray, " objects"]
    frames: Frames
    boxes: Float[np.ndarray, "objects 4"]
    alignment: Alignment

    def without_strays(self) -> "Found":
        """Less those that were barely detected and fit poorly, if there are others.

        For a caller who expects one object, and would take a false alarm for a second.
        """
        clear = (self.scores > _CLEAR_SCORE) | (self.alignment.confidence > _CLEAR_FIT)
        kept = clear | ~clear.any()
        return Found(self.scores[kept], self.frames[kept], self.boxes[kept], self.alignment[kept])


def detector_of(model: Model) -> Detector | None:
    """None for a model that reads the whole image. An error for one that must be given boxes."""
    if model.detector is not None or model.framing.boxes == "image":
        return model.detector
    if not model.scheme.is_face:
        raise InputError(
            "this model has no detector, so it needs boxes: pass a box in Python, "
            "--boxes to `esrjax align`, or annotations with boxes to `esrjax evaluate`."
        )
    if model not in _lent:
        _lent[model] = face_detector_for(model)
    return _lent[model]


def find(
    model: Model,
    image: np.ndarray,
    *,
    smallest: float | None = None,
    sideways: bool = False,
    starts: int | None = None,
) -> Found:
    """Every object that the detector and the cascade together are sure of."""
    if (detector := detector_of(model)) is None:
        whole = np.array([box_tools.whole(image)])
        frames = frame_tools.of_boxes(whole)
        return Found(np.full(1, SURE), frames, whole, align_frames(model, image, frames, starts))
    scores, frames = scan(detector, image, smallest, sideways=sideways)
    frames = _settled(model, image, frames, detector)
    fits = align_frames(model, image, frames, starts)
    scores = scores + _opinion(fits.confidence)
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > SURE)]
    kept = order[_distinct(fits.points[order], frame_tools.sizes(frames[order]))]
    frames, fits = frames[kept], fits[kept]
    return Found(scores[kept], frames, boxes_of(model, frames, fits.points), fits)


def frame_in(model: Model, image: np.ndarray, box: box_tools.Box) -> Frames:
    """The frame of the object that a box is drawn around. For most models, the box's own."""
    if not (model.framing.upright and model.detector):
        return frame_tools.of_boxes(np.array(box))
    scores, frames = scan_box(model.detector, image, box)
    frames = _settled(model, image, frames, model.detector)
    fits = align_frames(model, image, frames, 1)
    # Of several objects in a box, the one that fills it is meant.
    filled = box_tools.overlaps(boxes_of(model, frames, fits.points), np.array(box))
    return frames[np.argmax(scores + _opinion(fits.confidence) + 3 * np.log(filled + 0.05))]


def boxes_of(model: Model, frames: Frames, points: np.ndarray) -> np.ndarray:
    """The kind of box that the model takes. Where it takes any, one a little loose."""
    if not model.framing.upright:
        return frame_tools.squares(frames)
    room = PADDING * frame_tools.sizes(frames)[..., None]
    return box_tools.around(points) + room * np.array([-1, -1, 1, 1])


def is_same(points: Any, others: Any, sizes: Any) -> Any:
    """Whether a fit is of the same object as each of some others, whose frames have these sizes."""
    return np.linalg.norm(others - points, axis=-1).mean(axis=-1) < SAME_OBJECT * sizes


def _opinion(confidence: np.ndarray) -> np.ndarray:
    return SAY * np.log(np.maximum(confidence, WORST_FIT) / NEUTRAL)


def _settled(model: Model, image: np.ndarray, frames: Frames, detector: Detector) -> Frames:
    """The cascade's frames for the network's. An upright one is cut again about a first fit.

    That fit also tells a left specimen from a right one, which the network sees too coarsely, and
    can overrule it on which end is the head.
    """
    frames = frame_tools.composed(frames, np.asarray(detector.placement))
    if not model.framing.upright:
        return frames
    ways = [frames, frames * (-1, -1, 1)]
    ways += [frame_tools.reversed_x(way) for way in ways] * model.framing.handed
    fits = align_frames(model, image, tried := np.concatenate(ways), 1)
    odds = np.resize([1, OPPOSITE], len(ways))[:, None]
    way: Any = (odds * fits.confidence.reshape(len(ways), -1)).argmax(axis=0)
    best = way * len(frames) + np.arange(len(frames))
    return frame_tools.fitted(np.asarray(model.mean_shape), fits.points[best], like=tried[best])


def _distinct(points: np.ndarray, sizes: np.ndarray) -> list[int]:
    """The fits that have not come to rest on an earlier one."""
    kept: list[int] = []
    for index, shape in enumerate(points):
        if not is_same(shape, points[kept], sizes[kept]).any():
            kept.append(index)
    return kept
