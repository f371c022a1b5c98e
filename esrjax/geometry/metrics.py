"""Landmark error."""

from typing import Literal, get_args

import numpy as np
from jaxtyping import Float

from esrjax._base.errors import InputError, check_choice
from esrjax.geometry.boxes import sizes
from esrjax.geometry.schemes import Scheme

Normaliser = Literal["inter-pupil", "inter-ocular", "box", "pixels"]
Shapes = Float[np.ndarray, "records landmarks 2"]


def known_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """The mean of the entries that are not NaN, and NaN without a warning where all are."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=axis) / np.sum(~np.isnan(values), axis=axis)


def usual_normaliser(scheme: Scheme | None) -> Normaliser:
    return "inter-pupil" if scheme else "box"


def landmark_errors(
    predicted: Shapes,
    truth: Shapes,
    boxes: Float[np.ndarray, "records 4"],
    normaliser: Normaliser,
    scheme: Scheme | None,
) -> Float[np.ndarray, "records landmarks"]:
    """Each landmark's distance from the truth: in percent of a length, or in pixels.

    NaN where the landmark, or the length, is not labelled.
    """
    distances = np.linalg.norm(predicted - truth, axis=-1)
    if normaliser == "pixels":
        return distances
    if normaliser == "box":
        return 100 * distances / sizes(boxes)[:, None]
    check_choice("the normaliser", normaliser, get_args(Normaliser))
    if scheme is None:
        raise InputError(f"{normaliser} error needs 68-point faces. Use box or pixels.")
    if normaliser == "inter-pupil":
        left, right = (known_mean(truth[:, eye], axis=1) for eye in scheme.eyes)
    else:
        left, right = (truth[:, corner] for corner in scheme.outer_corners)
    length = np.linalg.norm(left - right, axis=-1, keepdims=True)
    return 100 * distances / np.where(length > 0, length, np.nan)


def area_under_curve(errors: np.ndarray, limit: float) -> float:
    """The area under the cumulative error curve up to `limit`, as a share of the most possible."""
    return float(np.maximum(1 - errors / limit, 0).mean())


def usual_errors(predicted: Shapes, truth: Shapes, scheme: Scheme | None) -> np.ndarray:
    """Each record's error by the usual normaliser, for shapes in box units."""
    unit_box = np.array([[0.0, 0.0, 1.0, 1.0]])
    errors = landmark_errors(predicted, truth, unit_box, usual_normaliser(scheme), scheme)
    return known_mean(errors, axis=1)


def mean_error(predicted: Shapes, truth: Shapes, scheme: Scheme | None) -> float:
    return float(known_mean(usual_errors(predicted, truth, scheme), axis=0))
