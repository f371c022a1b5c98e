"""Which way a head faces, from its landmarks."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from esrjax._base.errors import InputError
from esrjax.geometry.schemes import IBUG_68, Scheme

# Jaws follow the outline in some labels and the bone in others, and brows and lips move.
_WEIGHTS = np.r_[np.full(17, 0.1), np.full(10, 0.5), np.ones(21), np.full(20, 0.5)]
_FEWEST = 4


@cache
def mean_face() -> np.ndarray:
    """A row for each landmark: x to the right, y downward and z away, in face widths."""
    return np.loadtxt(files(__package__).joinpath("mean_face.txt").read_text().splitlines())


def head_pose(points: ArrayLike, scheme: Scheme = IBUG_68) -> tuple[Any, Any, Any]:
    """Yaw, pitch and roll in degrees: those at which a mean 3-D face looks most like `points`.

    They are positive as the face turns to the image's left, looks up, and leans clockwise.

    Args:
        points: A face's landmarks, with NaN for any that are missing, or a batch of faces.
        scheme: For a model of some of the 68 landmarks, its `scheme`.

    >>> face = esrjax.align(esrjax.pretrained(), portrait())
    >>> yaw, pitch, roll = esrjax.head_pose(face.points)
    >>> bool(abs(yaw) < 10)
    True
    """
    shapes, numbers = np.asarray(points, float), list(scheme.numbers or range(68))
    if not scheme.is_face or shapes.shape[-2:] != (len(numbers), 2):
        raise InputError(f"a head's pose needs a face's 68 landmarks, not shape {shapes.shape}.")
    face, weights = mean_face()[numbers], _WEIGHTS[numbers, None] * ~np.isnan(shapes[..., :1])
    if (np.count_nonzero(weights, axis=-2) < _FEWEST).any():
        raise InputError(f"a head's pose needs {_FEWEST} landmarks or more.")
    lifted = weights * np.c_[face, np.ones(len(face))]
    projection = (np.linalg.pinv(lifted) @ (weights * np.nan_to_num(shapes)))[..., :3, :].mT
    left, _, right = np.linalg.svd(projection, full_matrices=False)
    return angles_of(left @ right)


def angles_of(rows: np.ndarray) -> tuple[Any, Any, Any]:
    """From the first two rows of a rotation. The head pitches, then yaws, then rolls."""
    x, y = np.moveaxis(rows, -2, 0)
    z = np.cross(x, y)
    yaw, pitch = -np.arcsin(np.clip(z[..., 0], -1, 1)), -np.arctan2(z[..., 1], z[..., 2])
    return np.degrees(yaw), np.degrees(pitch), np.degrees(np.arctan2(y[..., 0], x[..., 0]))
