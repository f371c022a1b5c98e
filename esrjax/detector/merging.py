"""From the guesses of many cells and levels to one frame for each object."""

import numpy as np
from jaxtyping import Float

from esrjax.detector.model import Search
from esrjax.geometry import frames as frame_tools
from esrjax.geometry.frames import Frames

# In the object's own width and height.
_SAME_PLACE = 0.25
_COVERED = 0.55
_SAME_SIZE = 1.4
_COVERED_SIZE = 2.5
_SAME_WAY = 0.7  # A cosine.


def merged(
    scores: Float[np.ndarray, " guesses"], frames: Frames, search: Search
) -> tuple[Float[np.ndarray, " objects"], Frames]:
    """Each object's best score, from the highest, and the mean of the frames that agree with it.

    The other guesses that it covers are dropped.
    """
    order = np.argsort(-scores, kind="stable")
    scores, frames = scores[order].astype(float), frames[order]
    centres, axes = frame_tools.centres(frames), frame_tools.axes(frames)
    found = []
    while len(scores):
        offsets, ratios = (centres - centres[0]) / axes[0], axes / axes[0]
        apart = np.hypot(offsets.real / search.width, offsets.imag / search.height)
        growth = np.maximum(abs(ratios), 1 / abs(ratios))
        agree = (apart < _SAME_PLACE) & (growth < _SAME_SIZE)
        agree &= ratios.real > _SAME_WAY * abs(ratios)
        weights = (1 + np.exp(-scores[agree])) ** -3
        weights /= weights.sum()
        size = np.exp(weights @ np.log(abs(axes[agree])))
        axis = size * np.exp(1j * np.angle(weights @ axes[agree]))
        found.append((scores[0], weights @ centres[agree], axis))
        rest = (apart > _COVERED * np.maximum(abs(ratios), 1)) | (growth > _COVERED_SIZE)
        scores, centres, axes = scores[rest], centres[rest], axes[rest]
    best, centres, axes = np.array(found, complex).reshape(-1, 3).T
    return best.real, frame_tools.frames_at(centres, axes)
