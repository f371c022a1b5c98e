"""Where boxes come from when none are given."""

import logging
from dataclasses import replace

import numpy as np

from esrjax.cascade.framing import BoxSource
from esrjax.cascade.model import Model
from esrjax.data.boxes import around, overlaps, sizes, whole
from esrjax.data.dataset import Dataset
from esrjax.errors import InputError, listed
from esrjax.faces.detection import detect_faces
from esrjax.faces.schemes import face_scheme

logger = logging.getLogger(__name__)

_SAME_FACE = 0.3


def own_box_source(model: Model) -> BoxSource:
    """How a model finds its boxes, or an error if it must be given them."""
    if model.framing.boxes != "given":
        return model.framing.boxes
    if face_scheme(np.asarray(model.mean_shape)):
        return "detector"
    raise InputError(
        "this model was trained from given boxes, so it needs them: pass a box in Python, "
        "--boxes to `esrjax align`, or annotations with boxes to `esrjax evaluate`."
    )


def find_boxes(model: Model, image: np.ndarray, smallest: float | None = None) -> np.ndarray:
    """A box for each object in an image."""
    if own_box_source(model) == "image":
        return np.array([whole(image)])
    return detect_faces(image, smallest=smallest)


def with_boxes(data: Dataset, source: BoxSource) -> Dataset:
    """The records with boxes from `source`, less any face that the detector misses."""
    if source == "given":
        if data.boxes is None:
            raise InputError("the annotations have no boxes.")
        return data
    if source == "image":
        return replace(data, boxes=np.array(data.map_images(lambda _, image: whole(image))))

    def detected(record: int, image: np.ndarray) -> np.ndarray | None:
        tight = around(data.points[record])
        # The annotation only says which face is meant, and that none much smaller is.
        boxes = detect_faces(image, smallest=max(20, 0.6 * float(sizes(tight))))
        shared = overlaps(boxes, tight)
        return boxes[shared.argmax()] if (shared > _SAME_FACE).any() else None

    boxes = data.map_images(detected)
    found = np.array([box is not None for box in boxes])
    if not found.any():
        raise InputError("the face detector finds none of these faces. Give their boxes.")
    if missed := [name for name, box in zip(data.names, boxes) if box is None]:
        logger.warning("Left out, as the detector misses these faces: %s.", listed(missed))
    return replace(data[found], boxes=np.array([box for box in boxes if box is not None]))
