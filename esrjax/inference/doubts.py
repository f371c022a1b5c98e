"""Uncertainty against what is usual for a model, which says which results to check."""

import numpy as np

from esrjax.cascade.model import Model
from esrjax.geometry import frames
from esrjax.inference.finding import PADDING

DOUBTFUL = 2.0
LEAST_CONFIDENCE = 0.5
_NEAR = 3.0  # In usual errors.


def doubts(
    model: Model, boxes: np.ndarray, points: np.ndarray, uncertainty: np.ndarray
) -> np.ndarray:
    """How many times its usual uncertainty each landmark has, for an object of that size."""
    assert model.uncertainty is not None
    sizes = frames.sizes(frames.of_boxes(boxes))
    if model.framing.upright:  # Its box is drawn around its points, and a lone one has no size.
        fitted = frames.fitted_either_way if model.framing.handed else frames.fitted
        own = frames.sizes(fitted(np.asarray(model.mean_shape), points))
        sizes = np.where(np.isnan(own), sizes / (2 * PADDING), own)
    return uncertainty / (sizes[..., None] * np.asarray(model.uncertainty.usual))


def likelihoods(doubts: np.ndarray) -> np.ndarray:
    """The chance of lying within three usual errors of the truth, were the error Gaussian."""
    return -np.expm1(-np.pi / 4 * (_NEAR / np.maximum(doubts, 1e-6)) ** 2)
