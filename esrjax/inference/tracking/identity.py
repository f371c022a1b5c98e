"""Which lost object, if any, a new sighting can be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from esrjax.geometry.boxes import centres, sizes
from esrjax.geometry.frames import Frames, squares
from esrjax.inference.tracking.step import Track

MEMORY_FRAMES = 60  # A lost object keeps its number this long.
_MOST_GROWTH = 1.6
_JOLT_FRAMES = 3
_SAME_LOOK = 0.8
_IMPOSSIBLE = 1e9


@dataclass(frozen=True, eq=False)
class Sighting:
    """An object at the `time` of one of the video's frames."""

    time: int
    frame: Frames
    track: Track

    @property
    def box(self) -> Float[np.ndarray, " 4"]:
        return squares(self.frame)


def _stray(new: Sighting, last: Sighting) -> float:
    """How far an object would have moved to be both, in its own sizes, if it can have."""
    size, frames = sizes(last.box), new.time - last.time
    distance = float(np.linalg.norm(centres(new.box) - centres(last.box)) / size)
    within_reach = distance <= 1 + min(frames / MEMORY_FRAMES, 1)
    # When the camera is knocked, an object lands anywhere, but looks just as it did.
    jolted = frames <= _JOLT_FRAMES and _likeness(new.track, last.track) > _SAME_LOOK
    same_size = abs(np.log(sizes(new.box) / size)) <= np.log(_MOST_GROWTH)
    return distance if same_size and (within_reach or jolted) else _IMPOSSIBLE


def _likeness(a: Track, b: Track) -> float:
    lengths = np.linalg.norm(a.patches) * np.linalg.norm(b.patches)
    return float(np.vdot(a.patches, b.patches) / (lengths + 1e-9))


def inherited_numbers(fresh: Sequence[Sighting], lost: Mapping[int, Sighting]) -> list[int | None]:
    """For each fresh sighting, the number of the lost object that it is taken for, or None."""
    numbers: list[int | None] = [None] * len(fresh)
    if fresh and lost:
        from scipy.optimize import linear_sum_assignment

        strays = np.array([[_stray(new, last) for last in lost.values()] for new in fresh])
        for row, column in zip(*linear_sum_assignment(strays)):
            if strays[row, column] < _IMPOSSIBLE:
                numbers[row] = list(lost)[column]
    return numbers
