"""Telling which frames of a video have no result."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from esrjax._base.errors import listed

_MOST_NAMED = 10


def _gaps(frames: Sequence[int], first: int, end: int) -> tuple[int, str]:
    """The number of frames from `first` to `end` that are not among `frames`, and their runs."""
    runs = [(a + 1, b - 1) for a, b in pairwise([first - 1, *frames, end]) if b - a > 1]
    names = (f"{a}-{b}" if a < b else str(a) for a, b in runs)
    return end - first - len(frames), listed(names, _MOST_NAMED)


def absences(seen: Sequence[Sequence[int]]) -> Iterator[str]:
    """Sentences on the frames that were missed, given the numbers of the objects in each frame."""
    frames_of: dict[int, list[int]] = {}
    for frame, numbers in enumerate(seen):
        for number in numbers:
            frames_of.setdefault(number, []).append(frame)
    missed, runs = _gaps([frame for frame, numbers in enumerate(seen) if numbers], 0, len(seen))
    if missed:
        yield f"nothing found in {missed:,} of {len(seen):,} frames, so they are missed: {runs}."
    for number, frames in frames_of.items() if len(frames_of) > 1 else ():
        missed, runs = _gaps(frames, frames[0], len(seen))
        if missed:
            yield f"object {number} is lost in {missed:,} frames: {runs}."
