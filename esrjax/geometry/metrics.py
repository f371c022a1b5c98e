"""Landmark error, for NumPy's arrays or JAX's."""

from typing import Literal, get_args

import numpy as np

from esrjax._base.arrays import AnyArray, known_mean, namespace
from esrjax._base.errors import InputError, check_choice
from esrjax.geometry.boxes import sizes
from esrjax.geometry.schemes import Scheme

Normaliser = Literal["inter-pupil", "inter-ocular", "box", "pixels"]


def usual_normaliser(scheme: Scheme) -> Normaliser:
    return "inter-pupil" if scheme.eyes else "box"


def pupils(shapes: AnyArray, scheme: Scheme) -> list[AnyArray]:
    """The centre of each eye's known landmarks."""
    return [known_mean(shapes[..., np.array(eye), :], axis=-2) for eye in scheme.eyes]


def landmark_errors(
    predicted: AnyArray, truth: AnyArray, boxes: np.ndarray, normaliser: Normaliser, scheme: Scheme
) -> AnyArray:
    """Each record's landmarks' distances from the truth: in percent of a length, or in pixels.

    NaN where the landmark, or the length, is not labelled.
    """
    check_choice("the normaliser", normaliser, get_args(Normaliser))
    xp = namespace(predicted, truth)
    distances = xp.linalg.norm(predicted - truth, axis=-1)
    if normaliser == "pixels":
        return distances
    if normaliser == "box":
        return 100 * distances / sizes(boxes)[:, None]
    if not scheme.eyes or (normaliser == "inter-ocular" and len(scheme.outer_corners) < 2):
        raise InputError(f"{normaliser} error needs the eyes of a face. Use box or pixels.")
    if normaliser == "inter-pupil":
        left, right = pupils(truth, scheme)
    else:
        left, right = (truth[:, corner] for corner in scheme.outer_corners)
    length = xp.linalg.norm(left - right, axis=-1, keepdims=True)
    return 100 * distances / xp.where(length > 0, length, np.nan)


def area_under_curve(errors: np.ndarray, limit: float) -> float:
    """The area under the cumulative error curve up to `limit`, as a share of the most possible."""
    return float(np.maximum(1 - errors / limit, 0).mean())


def usual_errors(predicted: AnyArray, truth: AnyArray, scheme: Scheme) -> AnyArray:
    """Each record's error by the usual normaliser, for shapes in box units."""
    unit_box = np.array([[0, 0, 1, 1]], np.float32)
    errors = landmark_errors(predicted, truth, unit_box, usual_normaliser(scheme), scheme)
    return known_mean(errors, axis=1)
