"""An image's pyramid, cut up and packed into tiles of one size, so that one program reads it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from esrjax.data.crops import halved, warped
from esrjax.detector.network import STRIDE

TILE = 256
LEVELS_AN_OCTAVE = 2
SEEN = 0.375  # The octaves to each side of its own size that the network is taught to see.

# In cells. A level has a rim around it, and a cut leaves each side this much of the other.
_CELLS = TILE // STRIDE
RIM = 1
OVERLAP = 2


@dataclass(frozen=True)
class Run:
    """A stretch of cells along one side of a level. Those from `first` to `last` are its own."""

    start: int
    length: int
    first: int
    last: int


@dataclass(frozen=True)
class Piece:
    """A part of the level whose pixels lie `step` apart in the image, and its place in a tile."""

    step: float
    rows: Run
    columns: Run
    top: int
    left: int

    @property
    def own_cells(self) -> tuple[slice, slice]:
        return tuple(  # type: ignore[return-value]
            slice(at + run.first, at + run.last)
            for at, run in ((self.top, self.rows), (self.left, self.columns))
        )

    @property
    def to_image(self) -> np.ndarray:
        """The matrix that takes the tile's pixels to the image's."""
        x, y = (
            self.step * (STRIDE * (run.start - at) + 0.5) - 0.5
            for at, run in ((self.left, self.columns), (self.top, self.rows))
        )
        return np.array([[self.step, 0, x], [0, self.step, y]])


def steps_for(smallest: float, largest: float, span: float) -> tuple[float, ...]:
    """The levels that between them see every size in a range."""
    beyond_first = math.log2(largest / smallest) - 2 * SEEN
    count = 1 + max(math.ceil(LEVELS_AN_OCTAVE * beyond_first), 0)
    return tuple(smallest / span * 2 ** (SEEN + n / LEVELS_AN_OCTAVE) for n in range(count))


@lru_cache(64)
def layout(height: int, width: int, steps: tuple[float, ...]) -> list[list[Piece]]:
    """The pieces in each tile. Each goes in the first gap that fits, which it cuts in two."""
    parts = [
        (step, rows, columns)
        for step in steps
        for rows in _runs(height / step)
        for columns in _runs(width / step)
    ]
    tiles: list[list[Piece]] = []
    gaps: list[tuple[int, int, int, int, int]] = []
    for step, rows, columns in sorted(parts, key=lambda part: -max(part[1].length, part[2].length)):
        high, wide = rows.length, columns.length
        if gap := next((gap for gap in gaps if gap[3] >= high and gap[4] >= wide), None):
            gaps.remove(gap)
        else:
            gap = len(tiles), 0, 0, _CELLS, _CELLS
            tiles.append([])
        tile, top, left, down, across = gap
        tiles[tile].append(Piece(step, rows, columns, top, left))
        wider_below = down - high > across - wide
        below = tile, top + high, left, down - high, across if wider_below else wide
        beside = tile, top, left + wide, high if wider_below else down, across - wide
        gaps += [rest for rest in (below, beside) if min(rest[3:]) > 2 * RIM]
    return tiles


def _runs(pixels: float) -> Iterator[Run]:
    start, end = -RIM, math.ceil(pixels / STRIDE) + RIM
    first = 0
    while end - start > _CELLS:
        yield Run(start, _CELLS, first, _CELLS - OVERLAP)
        start, first = start + _CELLS - 2 * OVERLAP, OVERLAP
    yield Run(start, end - start, first, end - start)


def octaves_for(image: np.ndarray, steps: Sequence[float]) -> list[np.ndarray]:
    """The image, halved as often as the coarsest level needs."""
    octaves = [image]
    while 1.9 * 2 ** (len(octaves) - 1) <= max(steps) and min(octaves[-1].shape[:2]) > 1:
        octaves.append(halved(octaves[-1]))
    return octaves


def painted(pieces: Sequence[Piece], octaves: Sequence[np.ndarray]) -> np.ndarray:
    tile = np.zeros((TILE, TILE, *octaves[0].shape[2:]), np.uint8)
    for piece in pieces:
        octave = min(max(math.floor(math.log2(piece.step / 0.95)), 0), len(octaves) - 1)
        top, left = STRIDE * piece.top, STRIDE * piece.left
        high, wide = STRIDE * piece.rows.length, STRIDE * piece.columns.length
        matrix = piece.to_image
        matrix[:, 2] += piece.step * np.array([left, top]) + 0.5
        matrix /= 2**octave
        matrix[:, 2] -= 0.5
        tile[top : top + high, left : left + wide] = warped(octaves[octave], matrix, wide, high)
    return tile
