"""From a photo to portraits, which a gallery keeps, and from portraits to features."""

from collections.abc import Sequence

import numpy as np

from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.data.crops import cut
from esrjax.geometry.boxes import BoxLike, around, box_in, centres, moved, whole
from esrjax.geometry.framing import Framing
from esrjax.inference.alignment import align_batch
from esrjax.inference.finding import find
from esrjax.recognition.features import face_features
from esrjax.recognition.normalisation import frontal_faces

# Part of the gallery's format: a portrait is grey, with the face's box in the middle.
PORTRAIT = Framing(128, 128, 84.0)
_BOX = np.array([21.5, 21.5, 105.5, 105.5])
# Raise this whenever `describe` changes, and galleries rebuild themselves.
FEATURES_VERSION = 1

_NO_FACE = 0.01
_CLEAR_FACE = 0.05
_FACE_PIXELS = 48
# Where a face may lie in a cropped image: (downward shift, width), in the image's sides.
_CROPPINGS = np.array(
    [(down, width) for width in (0.55, 0.7, 0.85, 1.05) for down in (0, 0.12, 0.24)]
)


def find_portraits(
    model: Model,
    image: np.ndarray,
    *,
    box: BoxLike | None = None,
    cropped: bool = False,
    strict: bool = False,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The boxes and portraits of the faces in an image, or of the one in `box`.

    The caller's word that a box or a cropped image holds a face is taken, unless `strict`.
    """
    if box is None and not cropped:
        faces = find(model, image).without_strays()
        boxes, found = faces.boxes, faces.alignment
        real = found.confidence > _NO_FACE
        boxes, frames = boxes[real], around(found.points[real])
    else:
        boxes = tried = np.array([whole(image) if box is None else box_in(image, box)])
        if box is None:
            side = min(image.shape[:2])
            square = np.tile(centres(boxes), 2) + side * np.array([-0.5, -0.5, 0.5, 0.5])
            tried = moved(square, _CROPPINGS[:, :1] * (0, 1), _CROPPINGS[:, 1])
        found = align_batch(model, [image] * len(tried), tried)
        best = found.confidence.argmax()
        if strict and found.confidence[best] < _CLEAR_FACE:
            raise InputError(f"no face can be made out in {'it' if box is None else 'the box'}.")
        frames = around(found.points[[best]]) if found.confidence[best] > _NO_FACE else boxes
    return boxes, [cut(image, tuple(frame), PORTRAIT).pixels for frame in frames]


def landmarks(model: Model, portraits: Sequence[np.ndarray]) -> np.ndarray:
    """Each portrait's landmarks, or where those are lost, their usual places."""
    found = align_batch(model, portraits, [_BOX] * len(portraits))
    usual = PORTRAIT.to_pixels(np.asarray(model.mean_shape))
    return np.where(found.confidence[:, None, None] > _NO_FACE, found.points, usual)


def aligned_faces(model: Model, portraits: Sequence[np.ndarray]) -> np.ndarray:
    shapes = landmarks(model, portraits)
    return frontal_faces(portraits, shapes, np.asarray(model.mean_shape), _FACE_PIXELS)


def describe(model: Model, portraits: Sequence[np.ndarray]) -> np.ndarray:
    """The features of each portrait's aligned face."""
    return face_features(aligned_faces(model, portraits))
