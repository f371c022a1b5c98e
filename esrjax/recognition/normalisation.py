"""Upright face crops, with the eyes and the mouth in fixed places."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike

from esrjax._base.errors import InputError, check_choice
from esrjax.data.crops import resample
from esrjax.data.images import ImageLike, as_image
from esrjax.geometry import frames
from esrjax.geometry.head_pose import mean_face
from esrjax.geometry.metrics import pupils
from esrjax.geometry.schemes import IBUG_68, Scheme

# The centres of the eyes and the mouth about the middle of a face, in face widths.
_TEMPLATE = np.array([(-0.21, -0.17), (0.21, -0.17), (0, 0.29)])
# Where dlib puts the nose, the eyes and the upper lip. These are the image's left half.
_HALF_CHIP = {
    27: (0.4901, 0.2034), 28: (0.4901, 0.3070), 29: (0.4901, 0.4098), 30: (0.4901, 0.5156),
    31: (0.3669, 0.5873), 32: (0.4260, 0.6093), 33: (0.4901, 0.6281), 36: (0.1217, 0.2164),
    37: (0.1871, 0.1788), 38: (0.2658, 0.1799), 39: (0.3346, 0.2317), 40: (0.2609, 0.2451),
    41: (0.1827, 0.2441), 48: (0.2541, 0.7802), 49: (0.3410, 0.7454), 50: (0.4289, 0.7274),
    51: (0.4901, 0.7426), 60: (0.2904, 0.7848), 61: (0.4281, 0.7787), 62: (0.4901, 0.7853),
}  # fmt: skip
_WHOLE_CHIP = {IBUG_68.mirror[n]: (0.9802 - x, y) for n, (x, y) in _HALF_CHIP.items()} | _HALF_CHIP
_CHIP_LANDMARKS, _CHIP = list(_WHOLE_CHIP), np.array(list(_WHOLE_CHIP.values()))
_MOUTH = slice(48, 68)
_INNER = slice(17, None)  # All but the jaw.
_FRONTAL_WIDTH = 0.9
_STIFFNESS = 0.3


def aligned_crop(
    image: ImageLike,
    points: ArrayLike,
    size: int = 128,
    margin: float = 0.25,
    *,
    style: Literal["esrjax", "dlib"] = "esrjax",
    scheme: Scheme = IBUG_68,
) -> np.ndarray:
    """A square crop of a face, turned and scaled by its landmarks, in the array's colours.

    Args:
        image: A grey or RGB array, or a path.
        points: The face's landmarks.
        size: The crop's side in pixels.
        margin: The room on each side, in face widths.
        style: `dlib` frames the face as `dlib.get_face_chip` does, with `margin` as its padding.
        scheme: For a model of some of the 68 landmarks, its `scheme`.

    >>> face = esrjax.align(esrjax.pretrained(), portrait(), (170, 150, 360, 335))
    >>> esrjax.aligned_crop(portrait(), face.points, 150, style="dlib").shape
    (150, 150, 3)
    """
    check_choice("the style", style, ("esrjax", "dlib"))
    shape = _whole_face(np.asarray(points, float), scheme)
    if style == "dlib":
        found, wanted = shape[_CHIP_LANDMARKS], size * (_CHIP + margin) / (1 + 2 * margin)
    else:
        found = np.array([*pupils(shape, IBUG_68), shape[_MOUTH].mean(axis=0)])
        wanted = (size - 1) / 2 + _TEMPLATE * size / (1 + 2 * margin)
    to_image = frames.fitted(wanted, found, like=np.eye(2, 3))
    if style == "dlib":  # It lays the crop's corner pixels on those of a rectangle of whole pixels.
        shrink = (size - 1 / frames.sizes(to_image)) / max(size - 1, 1)
        middle = (size - shrink * (size - 1)) / 2 * (1 + 1j)
        to_image = frames.composed(to_image, frames.frames_at(middle, shrink))
    return resample(as_image(image), to_image, size, size)


def _whole_face(shape: np.ndarray, scheme: Scheme) -> np.ndarray:
    """With the mean face's landmarks for those that the scheme lacks."""
    numbers = list(scheme.numbers or range(68))
    if not scheme.eyes or shape.shape != (len(numbers), 2) or not np.isfinite(shape).all():
        raise InputError(
            f"an aligned face needs {len(numbers)} finite landmarks, some on each eye, not "
            f"{shape.shape}. For a model of fewer than 68, pass its scheme."
        )
    mean = mean_face()[:, :2]
    whole = frames.to_image(frames.fitted(mean[numbers], shape, like=np.eye(2, 3)), mean)
    whole[numbers] = shape
    return whole


def frontal_faces(
    images: Sequence[np.ndarray], shapes: np.ndarray, mean_shape: np.ndarray, size: int
) -> np.ndarray:
    """The inner faces, each bent most of the way to the mean shape by a thin-plate spline.

    That takes out pose and expression, and keeps something of the face's own proportions. The
    images must be small enough to need no more than a slight blur.
    """
    weights = _spline(np.asarray(mean_shape, np.float32).tobytes(), size)
    faces = []
    for image, shape in zip(images, shapes):
        places = (weights @ shape).reshape(size, size, 2).astype(np.float32)
        blurred = cv2.GaussianBlur(image, (0, 0), 0.6)
        x, y = places[..., 0].copy(), places[..., 1].copy()
        faces.append(cv2.remap(blurred, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
    return np.array(faces)


@lru_cache(4)
def _spline(mean_shape: bytes, size: int) -> np.ndarray:
    """The weight of each landmark in the place of each pixel."""
    from scipy.interpolate import RBFInterpolator

    shape = np.frombuffer(mean_shape, np.float32).reshape(-1, 2)
    template = (shape - shape[_INNER].mean(axis=0)) / np.ptp(shape[:, 0])
    grid = (np.mgrid[:size, :size][::-1].reshape(2, -1).T - (size - 1) / 2) * _FRONTAL_WIDTH / size
    return RBFInterpolator(template, np.eye(len(template)), smoothing=_STIFFNESS)(grid)
