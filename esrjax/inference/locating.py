"""Setting labelled records against a model: their order of landmarks, and their boxes."""

import logging
import math
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from esrjax._base.errors import InputError, check_choice, listed
from esrjax.cascade.model import Model
from esrjax.data.dataset import Dataset
from esrjax.data.images import image_size
from esrjax.data.landmark_names import name_key
from esrjax.data.subsets import chosen_landmarks, with_landmarks
from esrjax.geometry import frames
from esrjax.geometry.boxes import around, centres, moved, overlaps, sizes
from esrjax.geometry.frames import Frames
from esrjax.geometry.framing import BoxSource
from esrjax.inference.faces import detect_faces
from esrjax.inference.finding import detector_of
from esrjax.models.bundled import Name

logger = logging.getLogger(__name__)

BoxChoice = BoxSource | Literal["landmarks"]
_SAME_FACE = 0.3


def in_order_of(model: Model, data: Dataset) -> Dataset:
    """The data with the model's order of landmarks, or an error if it has other landmarks."""
    ours, numbers = model.scheme.names, model.scheme.numbers
    if numbers and data.landmarks > max(
        *numbers, model.landmarks
    ):  # The set they were chosen from.
        named = ours and data.landmark_names
        chosen = chosen_landmarks(ours if named else numbers, data.landmark_names, data.landmarks)
        data = with_landmarks(data, chosen)
    theirs = data.landmark_names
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


def usual_source(model: Model, data: Dataset) -> BoxSource:
    """Given boxes if the model was trained from such, and else however it finds its objects."""
    if model.framing.boxes == "given" and data.boxes is not None:
        return "given"
    return "image" if detector_of(model) is None else "detector"


def true_frames(model: Model, data: Dataset) -> Frames:
    """Each record's frame, from its labels. NaN where they are too few to show it."""
    mean = np.asarray(model.mean_shape, float)
    if model.framing.handed:
        return frames.fitted_either_way(mean, data.points)
    like = None
    if model.landmarks == 1 and (detector := model.detector):
        like = frames.frames_at(
            np.array(0j), math.sqrt(detector.search.smallest * detector.search.largest)
        )
    return frames.fitted(mean, data.points, like)


def sharing_an_image(data: Dataset) -> list[str]:
    """The first record of each image that shows several objects."""
    names = []
    for first, *others in data.records_by_photo:
        tight = around(data.points[[first, *others]])
        if (np.linalg.norm(centres(tight) - centres(tight[0]), axis=1) > sizes(tight[0]) / 4).any():
            names.append(data.names[first])
    return names


def with_boxes(data: Dataset, source: BoxChoice, finder: Name = "open") -> Dataset:
    """The records with boxes from `source`, less any face that the `finder` misses."""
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
        if shared := sharing_an_image(data):
            raise InputError(
                f"{shared[0]} shares its image with another object, so the whole image cannot "
                "frame it. Use a detector, or give boxes."
            )
        sides = np.array([image_size(image) for image in data.images])
        return replace(data, boxes=np.c_[0 * sides, sides] - 0.5)

    def detected(record: int, image: np.ndarray) -> np.ndarray | None:
        tight = around(data.points[record])
        # The annotation only says which face is meant, and that none much smaller is.
        boxes = detect_faces(image, model=finder, smallest=max(20, 0.6 * float(sizes(tight))))
        shared = overlaps(boxes, tight)
        return boxes[shared.argmax()] if (shared > _SAME_FACE).any() else None

    boxes = data.map_images(detected)
    found = np.array([box is not None for box in boxes])
    if not found.any():
        raise InputError("the face detector finds none of these faces. Give their boxes.")
    if missed := [name for name, box in zip(data.names, boxes) if box is None]:
        logger.warning("Left out, as the detector misses these faces: %s.", listed(missed))
    return replace(data[found], boxes=np.array([box for box in boxes if box is not None]))
