"""Telling members from strangers, by what is known of other people's faces.

The matcher only ranks a gallery's people: in a gallery of one, everybody is nearest to that one.
This score does not depend on the gallery. `experiments/face_background.py` learns it.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import NormalDist

import numpy as np
import safetensors.numpy
from jaxtyping import Float

PATH = Path(__file__).with_name("background.safetensors")
# Well under the 5% that we aim at, for cameras and people unlike those of the calibration.
DEFAULT_STRANGER_RATE = 0.015


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-20)


@dataclass(frozen=True, eq=False)
class Background:
    """A projection that plays down light, pose and blur, and how strangers score under it.

    `tails` holds the mean and deviation of a normal curve that fits their highest scores: in its
    first row against a person with one photo, in its second against one with five.
    """

    centre: Float[np.ndarray, " features"]
    projection: Float[np.ndarray, "features width"]
    tails: Float[np.ndarray, "2 2"]

    def embed(self, features: Float[np.ndarray, "faces features"]) -> np.ndarray:
        """Unit vectors, whose dot product with a `template` is the score."""
        return unit((unit(features) - self.centre) @ self.projection)

    def template(self, features: Float[np.ndarray, "faces features"]) -> np.ndarray:
        """One person's faces as one unit vector."""
        return unit(self.embed(features).mean(axis=0))

    def threshold(self, people: int, photos: int, rate: float = DEFAULT_STRANGER_RATE) -> float:
        """The score that about `rate` of strangers reach against any of so many people."""
        one, five = self.tails @ (1, -NormalDist().inv_cdf(rate / people))
        return float(one + (five - one) * (1 - 1 / photos) / (1 - 1 / 5))


@cache
def background() -> Background:
    arrays = safetensors.numpy.load_file(PATH)
    return Background(**{name: array.astype(np.float32) for name, array in arrays.items()})
