"""What counts as a good fit, whether training has reached it, and why not."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from esrjax.geometry.framing import Framing
from esrjax.geometry.metrics import Shapes, known_mean
from esrjax.learning.shapes import LEAST_EXTENT, angles, complete

# In object sizes.
LOST = 0.12
_CLOSE = 0.015  # Good even where the objects hardly differ from the mean shape.
_OF_UNMOVED = 0.6  # A good fit has at most this share of the mean shape's error.


def distances(shapes: np.ndarray, truth: Shapes) -> np.ndarray:
    return known_mean(np.linalg.norm(shapes - truth, axis=2), axis=1)


def object_size(truth: Shapes, framing: Framing) -> float:
    """In box units. A box bears on its object's size, but the whole image does not."""
    span = np.median((np.fmax.reduce(truth, 1) - np.fmin.reduce(truth, 1)).max(axis=1))
    return float(span if framing.boxes == "image" and span > 0 else max(span, LEAST_EXTENT))


@dataclass(frozen=True)
class Verdict:
    """The median error of some fits, and of the mean shape in their place, in object sizes."""

    error: float
    unmoved: float

    @classmethod
    def of(cls, fits: Shapes, truth: Shapes, mean_shape: np.ndarray, size: float) -> Self:
        return cls(*(float(np.median(distances(s, truth))) / size for s in (fits, mean_shape)))

    @property
    def headroom(self) -> float:
        """How many times larger the error could be, and still be good."""
        return float(np.clip(_OF_UNMOVED * self.unmoved, _CLOSE, LOST) / (self.error + 1e-9))

    @property
    def failed(self) -> bool:
        return self.headroom < 1


def explain_failure(
    verdict: Verdict, truth: Shapes, mean_shape: np.ndarray, framing: Framing
) -> str:
    """The figures and the likeliest cause. `truth` is of the training images."""
    whole, causes = complete(truth), []
    if np.linalg.norm(whole.mean(axis=1).std(axis=0)) > object_size(truth, framing) / 2:
        causes.append(
            "The object is small and moves about in its frame, so it needs a box around it: give "
            "boxes, or derive them with `--boxes landmarks`."
        )
    if abs(np.exp(1j * angles(whole, mean_shape)).mean()) < 0.6:
        causes.append(
            "The objects lie at all angles, or their landmarks are in no fixed order: turn the "
            "images so that all face roughly one way."
        )
    if not causes:
        causes.append(
            "The labels may not match the images, as when rows are shuffled or y is reversed: see "
            "`esrjax info DATA --draw check.png`. If they do, label more images, or train "
            "more stages and ferns."
        )
    return (
        f"Training failed: on held-out photos the landmarks are off by {verdict.error:.1%} of the "
        f"object's size, and the mean shape alone by {verdict.unmoved:.1%}. {' '.join(causes)}"
    )
