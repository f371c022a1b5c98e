"""From the guesses of many cells and levels to one frame for each object."""

import numpy as np
from jaxtyping import Float

from esrjax.detector.model import Search
from esrjax.geometry import frames as frame_tools
from esrjax.geometry.frames import Frames

FAINTEST = -1.5  # The least score of a guess that is worth merging.

VOTES = 4
# In the object's own width and height.
SAME_PLACE = 0.25
COVERED = 0.55
SAME_SIZE = 1.4
COVERED_SIZE = 2.5
SAME_WAY = 0.7  # A cosine.


def merged(
    scores: Float[np.ndarray, " guesses"], frames: Frames, search: Search, least: float = -np.inf
) -> tuple[Float[np.ndarray, " objects"], Frames]:
    """The score and the frame of each object, from the likeliest down to the `least`.

    The best guess gathers those that agree with it, and drops the others that it covers. Chance
    raises one cell's score, but an object raises several, so it gets the mean of its best few.
    """
    order = np.argsort(-scores, kind="stable")
    scores, frames = scores[order].astype(float), frames[order]
    centres, axes = frame_tools.centres(frames), frame_tools.axes(frames)
    found = []
    while len(scores) and scores[0] > least:
        offsets, ratios = (centres - centres[0]) / axes[0], axes / axes[0]
        apart = np.hypot(offsets.real / search.width, offsets.imag / search.height)
        growth = np.maximum(abs(ratios), 1 / abs(ratios))
        agree = (apart < SAME_PLACE) & (growth < SAME_SIZE)
        agree &= ratios.real > SAME_WAY * abs(ratios)
        weights = (1 + np.exp(-scores[agree])) ** -3
        weights /= weights.sum()
        size = np.exp(weights @ np.log(abs(axes[agree])))
        axis = size * np.exp(1j * np.angle(weights @ axes[agree]))
        votes = scores[agree][:VOTES]
        score = (votes.sum() + (VOTES - len(votes)) * min(FAINTEST, votes[-1])) / VOTES
        found.append((score, weights @ centres[agree], axis))
        rest = (apart > COVERED * np.maximum(abs(ratios), 1)) | (growth > COVERED_SIZE)
        scores, centres, axes = scores[rest], centres[rest], axes[rest]
    found = sorted((each for each in found if each[0] > least), key=lambda each: -each[0])
    best, centres, axes = np.array(found, complex).reshape(-1, 3).T
    return best.real, frame_tools.frames_at(centres, axes)
