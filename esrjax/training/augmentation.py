"""More images out of few."""

import cv2
import numpy as np

from esrjax.data.crops import resample
from esrjax.geometry.framing import Framing
from esrjax.learning.examples import LabelledCrops

_MOST_COPIES = 10
_STRETCH = 0.04
_TURN = 0.1
_GAMMA = 0.25


def with_varied_copies(
    records: LabelledCrops, framing: Framing, least: int, rng: np.random.Generator
) -> LabelledCrops:
    """Add stretched, turned and relit copies, until there are about `least` images."""
    copies = min(least // len(records), _MOST_COPIES) - 1
    if copies < 1:
        return records
    varied = records[np.tile(np.arange(len(records)), copies)]
    for crop, truth in zip(varied.crops, varied.truth):
        turn = rng.normal(0, _TURN) * np.array([[0, -1], [1, 0]])
        matrix = np.eye(2) + turn + rng.normal(0, _STRETCH, (2, 2))
        truth[:] = truth @ np.linalg.inv(matrix).T
        warped = resample(
            crop,
            np.c_[matrix, framing.centre - matrix @ framing.centre],
            framing.width,
            framing.height,
        )
        curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, _GAMMA))
        crop[:] = cv2.LUT(warped, curve.round().astype(np.uint8))
    return records + varied
