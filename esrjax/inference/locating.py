"""Where boxes come from when none are given."""

import logging
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from esrjax._base.errors import InputError, check_choice, listed
from esrjax.cascade.model import Model
from esrjax.data.dataset import Dataset
from esrjax.data.landmark_names import name_key
from esrjax.geometry.boxes import around, centres, moved, overlaps, sizes, whole
from esrjax.geometry.framing import BoxSource
from esrjax.inference.detection import detect_faces

logger = logging.getLogger(__name__)

BoxChoice = BoxSource | Literal["landmarks"]
_SAME_FACE = 0.3


def own_box_source(model: Model) -> BoxSource:
    """How a model finds its boxes, or an error if it must be given them."""
    if model.framing.boxes != "given":
        return model.framing.boxes
    if model.scheme.is_face:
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


def in_order_of(model: Model, data: Dataset) -> Dataset:
    """The data with the model's order of landmarks, or an error if it has other landmarks."""
    ours, theirs = model.scheme.names, data.landmark_names
    if data.landmarks != model.landmarks:
        raise InputError(
            f"the model has {model.landmarks} landmarks, but the data has {data.landmarks}."
        )
    if not (ours and theirs) or ours == theirs:
        return data
    places = {name_key(name): place for place, name in enumerate(theirs)}
    if absent := [name for name in ours if name_key(name) not in places]:
        raise InputError(f"the model's landmarks {listed(absent)} are not in the data.")
    order = [places[name_key(name)] for name in ours]
    return replace(
        data, points=data.points[:, order], landmark_names=ours, mirror=model.scheme.mirror
    )


def framed_for(model: Model, data: Dataset, source: BoxChoice | None = None) -> Dataset:
    """The records with the kind of box that the model was trained from, unless `source` differs."""
    given = model.framing.boxes == "given" and data.boxes is not None
    if source is None:
        source = "given" if given else own_box_source(model)
    return with_boxes(data, source)


def _refuse_several_objects(data: Dataset) -> None:
    for first, *others in data.records_by_photo:
        tight = around(data.points[[first, *others]])
        if (np.linalg.norm(centres(tight) - centres(tight[0]), axis=1) > sizes(tight[0]) / 4).any():
            raise InputError(
                f"{data.names[first]} shares its image with another object, so the whole image "
                "cannot frame it. Give boxes, or derive them with `--boxes landmarks`."
            )


def with_boxes(data: Dataset, source: BoxChoice) -> Dataset:
    """The records with boxes from `source`, less any face that the detector misses."""
    check_choice("boxes", source, (*get_args(BoxSource), "landmarks"))
    if source == "given":
        if data.boxes is None:
            raise InputError("the annotations have no boxes.")
        return data
    if source == "landmarks":
        # Loose boxes, or a model would learn to read the landmarks off their edges.
        shift, scale = np.split(
            np.random.default_rng(0).normal(0, 0.04, (len(data), 3)), [2], axis=1
        )
        return replace(data, boxes=moved(around(data.points), shift, 1.1 + scale[:, 0]))
    if source == "image":
        _refuse_several_objects(data)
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
