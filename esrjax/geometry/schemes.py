"""Known ways of numbering the landmarks of a face."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from esrjax.geometry.symmetry import asymmetry


@dataclass(frozen=True)
class Scheme:
    """Where the eyes are, left in the image first, and each landmark's mirror image."""

    eyes: tuple[slice, slice]
    outer_corners: tuple[int, int]
    mouth: slice
    mirror: tuple[int, ...]


def _reversed_runs(*runs: tuple[int, int]) -> tuple[int, ...]:
    return tuple(index for high, low in runs for index in range(high, low - 1, -1))


IBUG_68 = Scheme(
    eyes=(slice(36, 42), slice(42, 48)),
    outer_corners=(36, 45),
    mouth=slice(48, 68),
    mirror=(
        *_reversed_runs((16, 0), (26, 17)),  # Jaw and brows.
        *(27, 28, 29, 30, 35, 34, 33, 32, 31),  # Nose.
        *_reversed_runs((45, 42), (47, 46), (39, 36), (41, 40)),  # Eyes.
        *_reversed_runs((54, 48), (59, 55), (64, 60), (67, 65)),  # Lips.
    ),
)

# Room for a set of faces that all look to one side.
_MOST_ASYMMETRY = 0.4


def face_scheme(shape: ArrayLike) -> Scheme | None:
    """The scheme that a typical shape follows, if any: not every 68 points are a face."""
    shape = np.asarray(shape)
    if len(shape) == len(IBUG_68.mirror) and asymmetry(shape, IBUG_68.mirror) < _MOST_ASYMMETRY:
        return IBUG_68
    return None
