"""What a model's landmarks are: their names, their mirror images, and a face's parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from esrjax.geometry.symmetry import asymmetry


@dataclass(frozen=True)
class Scheme:
    """Recorded once, when a model is trained.

    Attributes:
        names: Each landmark's name, or none at all.
        mirror: The landmark that each becomes in a mirror, or none if the object has no symmetry.
        eyes: For a face, the landmarks of each eye, left in the image first. An eye's first
            landmark is its left corner, and the one half way round its right.
    """

    names: tuple[str, ...] = ()
    mirror: tuple[int, ...] = ()
    eyes: tuple[tuple[int, ...], ...] = ()

    @property
    def is_face(self) -> bool:
        return bool(self.eyes)

    @property
    def noun(self) -> str:
        return "face" if self.is_face else "object"

    @property
    def outer_corners(self) -> tuple[int, int]:
        left, right = self.eyes
        return left[0], right[len(right) // 2]


def _reversed_runs(*runs: tuple[int, int]) -> tuple[int, ...]:
    return tuple(index for high, low in runs for index in range(high, low - 1, -1))


IBUG_68 = Scheme(
    eyes=(tuple(range(36, 42)), tuple(range(42, 48))),
    mirror=(
        *_reversed_runs((16, 0), (26, 17)),  # Jaw and brows.
        *(27, 28, 29, 30, 35, 34, 33, 32, 31),  # Nose.
        *_reversed_runs((45, 42), (47, 46), (39, 36), (41, 40)),  # Eyes.
        *_reversed_runs((54, 48), (59, 55), (64, 60), (67, 65)),  # Lips.
    ),
)

# Room for a set of faces that all look to one side.
_MOST_ASYMMETRY = 0.4


def guess_scheme(shape: np.ndarray, names: Sequence[str] = ()) -> Scheme:
    """The scheme that a typical shape follows. Not every 68 points are a face."""
    is_face = len(shape) == 68 and asymmetry(shape, IBUG_68.mirror) < _MOST_ASYMMETRY
    return replace(IBUG_68 if is_face else Scheme(), names=tuple(names))
