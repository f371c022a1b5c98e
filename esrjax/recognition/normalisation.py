"""Upright face crops, with the eyes and the mouth in fixed places."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from esrjax._base.errors import InputError
from esrjax.data.crops import resample
from esrjax.data.images import ImageLike, as_image
from esrjax.geometry.metrics import pupils
from esrjax.geometry.schemes import IBUG_68
from esrjax.geometry.similarity import fit_pose, turn

# The centres of the eyes and the mouth about the middle of a face, in face widths.
_TEMPLATE = np.array([(-0.21, -0.17), (0.21, -0.17), (0, 0.29)])
_MOUTH = slice(48, 68)
_INNER = slice(17, None)  # All but the jaw.
_FRONTAL_WIDTH = 0.9
_STIFFNESS = 0.3


def aligned_crop(
    image: ImageLike, points: ArrayLike, size: int = 128, margin: float = 0.25
) -> np.ndarray:
    """A square crop of a face, turned and scaled by its landmarks, in the array's colours.

    Args:
        image: A grey or RGB array, or a path.
        points: The face's 68 landmarks.
        size: The crop's side in pixels.
        margin: The room on each side, in face widths.

    >>> face = esrjax.align(esrjax.pretrained(), portrait(), (170, 150, 360, 335))
    >>> esrjax.aligned_crop(portrait(), face.points, 64).shape
    (64, 64, 3)
    """
    shape = np.asarray(points, float)
    if shape.shape != (len(IBUG_68.mirror), 2) or not np.isfinite(shape).all():
        raise InputError(f"an aligned face needs 68 finite landmarks, not {shape.shape}.")
    found = np.array([*pupils(shape, IBUG_68), shape[_MOUTH].mean(axis=0)])
    wanted = (size - 1) / 2 + _TEMPLATE * size / (1 + 2 * margin)
    matrix = turn(np.eye(2), fit_pose(wanted, found)).T
    to_image = np.c_[matrix, found.mean(axis=0) - matrix @ wanted.mean(axis=0)]
    return resample(as_image(image), to_image, size, size)


def frontal_faces(
    images: Sequence[np.ndarray], shapes: np.ndarray, mean_shape: np.ndarray, size: int
) -> np.ndarray:
    """The inner faces, each bent most of the way to the mean shape by a thin-plate spline.

    That takes out pose and expression, and keeps something of the face's own proportions. The
    images must be small enough to need no more than a slight blur.
    """
    from scipy.interpolate import RBFInterpolator

    template = (mean_shape - mean_shape[_INNER].mean(axis=0)) / np.ptp(mean_shape[:, 0])
    grid = (np.mgrid[:size, :size][::-1].reshape(2, -1).T - (size - 1) / 2) * _FRONTAL_WIDTH / size
    weights = RBFInterpolator(template, np.eye(len(template)), smoothing=_STIFFNESS)(grid)
    faces = []
    for image, shape in zip(images, shapes):
        places = (weights @ shape).reshape(size, size, 2).astype(np.float32)
        blurred = cv2.GaussianBlur(image, (0, 0), 0.6)
        x, y = places[..., 0].copy(), places[..., 1].copy()
        faces.append(cv2.remap(blurred, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
    return np.array(faces)
