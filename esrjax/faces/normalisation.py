"""Upright face crops, with the eyes and the mouth in fixed places."""

import numpy as np
from numpy.typing import ArrayLike

from esrjax.data.crops import resample, smoothed
from esrjax.data.images import ImageLike, load
from esrjax.errors import InputError
from esrjax.faces.schemes import IBUG_68

# The centres of the eyes and the mouth about the middle of a face, in face widths.
_TEMPLATE = np.array([-0.21 - 0.17j, 0.21 - 0.17j, 0.29j])


def aligned_crop(
    image: ImageLike, points: ArrayLike, size: int = 128, margin: float = 0.25
) -> np.ndarray:
    """A square crop of a face, turned and scaled by its 68 landmarks, in the array's colours.

    `margin` is the room on each side, in face widths.
    """
    shape = np.asarray(points, float)
    if shape.shape != (len(IBUG_68.mirror), 2) or not np.isfinite(shape).all():
        raise InputError(f"an aligned face needs 68 finite landmarks, not {shape.shape}.")
    found = np.array(
        [shape[part].mean(axis=0) @ (1, 1j) for part in (*IBUG_68.eyes, IBUG_68.mouth)]
    )
    wanted = (size - 1) * (0.5 + 0.5j) + _TEMPLATE * size / (1 + 2 * margin)
    (turn, shift), *_ = np.linalg.lstsq(np.c_[wanted, np.ones(3)], found, rcond=None)
    pixels, reduction = smoothed(load(image), abs(turn))
    to_image = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    return resample(pixels, to_image / reduction, size, size)
