"""Running a detector over all of an image, at every size."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from esrjax._base.compilation import compile_for_one_crop, near_at_hand
from esrjax._base.errors import InputError
from esrjax._base.forking import refuse_in_forked_child
from esrjax._base.threads import ordered_map
from esrjax.data.images import grey, rgb
from esrjax.detector.merging import FAINTEST, merged
from esrjax.detector.model import Detector, Search, detect
from esrjax.geometry.boxes import Box
from esrjax.geometry.frames import Frames, composed, frames_at, sizes
from esrjax.inference.pyramid import Piece, layout, octaves_for, painted, steps_for

SURE = 0.0  # The score from which a guess is taken for an object.
HOPEFUL = -0.5  # And from which a good fit can still make it one.

# An object's size, against the longer side and the diagonal of a box around it.
LOOSEST, TIGHTEST = 0.35, 1.3
CONTEXT = 0.3
GUESSES_IN_A_BOX = 16
MOST_PIXELS = 100_000_000  # In the finest level.
LEAST_SEARCHED = 8
_FEW_TILES = 8  # These are read sooner than threads would start.
_copies: WeakKeyDictionary[Detector, Detector] = WeakKeyDictionary()


def scan(
    detector: Detector, image: np.ndarray, smallest: float | None = None, *, sideways: bool = False
) -> tuple[Float[np.ndarray, " objects"], Frames]:
    """The score and the network's frame of all that may be an object, the likeliest first."""
    pixels, search = _for(detector, image), detector.search
    usual, largest = search.sizes_in(*pixels.shape[:2])
    least = max(search.span * math.sqrt(math.prod(pixels.shape[:2]) / MOST_PIXELS), LEAST_SEARCHED)
    if smallest is not None and not least <= smallest < math.inf:
        raise InputError(f"in this image the smallest size must be {least:.0f} pixels or more.")
    smallest = max(usual, least) if smallest is None else smallest
    scores, frames = _guesses(detector, pixels, smallest, largest, FAINTEST)
    back = frames_at(np.array(0j), 1)
    for _ in range(3 * sideways):
        back = composed(back, frames_at(np.array(pixels.shape[1] - 1), 1j))
        pixels = np.ascontiguousarray(np.rot90(pixels))
        more, turned = _guesses(detector, pixels, smallest, largest, FAINTEST)
        scores, frames = np.r_[scores, more], np.concatenate([frames, composed(back, turned)])
    shares = sizes(frames) / math.sqrt(math.prod(pixels.shape[:2]))
    return merged(scores - search.doubt(shares), frames, search, HOPEFUL)


def scan_box(
    detector: Detector, image: np.ndarray, box: Box
) -> tuple[Float[np.ndarray, " objects"], Frames]:
    """The few likeliest objects that a box could be drawn around, however unlikely they are."""
    low, high = np.reshape(box, (2, 2))
    side = (high - low).max()
    start = np.clip(low - CONTEXT * side, 0, np.subtract(image.shape[1::-1], 1)).astype(int)
    (left, top), (right, bottom) = start, np.maximum(high + CONTEXT * side, start + 1).astype(int)
    pixels, largest = (
        _for(detector, image[top:bottom, left:right]),
        TIGHTEST * math.dist(low, high),
    )
    scores, frames = _guesses(detector, pixels, LOOSEST * side, largest, -np.inf)
    frames[..., 2] += start
    astray = (abs(frames[..., 2] - (low + high) / 2) - (high - low) / 2).max(axis=1) > side / 10
    best = np.lexsort((-scores, astray))[:GUESSES_IN_A_BOX]
    scores, frames = merged(scores[best], frames[best], detector.search)
    rivals = scores >= min(scores[0], SURE)
    return scores[rivals], frames[rivals]


def _for(detector: Detector, image: np.ndarray) -> np.ndarray:
    return rgb(image) if detector.search.colour else grey(image)


def _guesses(
    detector: Detector, pixels: np.ndarray, smallest: float, largest: float, floor: float
) -> tuple[Float[np.ndarray, " guesses"], Frames]:
    """The score and the frame of every cell that scores above a `floor`."""
    refuse_in_forked_child("detecting")
    span = detector.search.span
    steps = steps_for(smallest, largest, span)
    octaves, tiles = octaves_for(pixels, steps), layout(*pixels.shape[:2], steps)
    if (at_hand := _copies.get(detector)) is None:
        # Without its text and its sizes, any detector of this shape shares one program.
        bare = Detector(
            detector.network,
            detector.placement,
            Search(span, 0, 0, 0, colour=detector.search.colour),
        )
        at_hand = _copies[detector] = near_at_hand(bare)

    def read(pieces: Sequence[Piece]) -> list[tuple[np.ndarray, Frames]]:
        cells, found = np.asarray(_reader()(at_hand, painted(pieces, octaves))), []
        for piece in pieces:
            own = cells[piece.own_cells]
            if len(rows := own[own[..., 0] > floor]):
                found.append((rows[:, 0], composed(piece.to_image, rows[:, 1:].reshape(-1, 2, 3))))
        return found

    each = (map if len(tiles) <= _FEW_TILES else ordered_map)(read, tiles)
    parts = [(np.empty(0), np.empty((0, 2, 3))), *(part for parts in each for part in parts)]
    scores, frames = zip(*parts)
    return np.concatenate(scores), np.concatenate(frames)


def cell_rows(detector: Detector, tile: Array) -> Array:
    """Detections as one array, which comes back to the host faster than two."""
    found = detect(detector, tile)
    frames = found.frames.reshape(*found.scores.shape, 6)
    return jnp.concatenate([found.scores[..., None], frames], axis=-1)


@cache
def _reader() -> Any:
    return compile_for_one_crop(cell_rows)
