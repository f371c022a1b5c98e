"""More images out of few."""

import cv2
import numpy as np

from esrjax.data.crops import resample
from esrjax.geometry.framing import Framing
from esrjax.learning.examples import LabelledCrops

_MOST_COPIES = 10
_STRETCH = 0.04
_TURN = 0.1
_GAMMA = 0.25
_BEND = 0.01  # Of the box.
_KNOTS = 9
_CROWDED = 0.5
_GAPS = 0.01, 0.15


def with_varied_copies(
    records: LabelledCrops, framing: Framing, least: int, rng: np.random.Generator
) -> LabelledCrops:
    """Add stretched, bent, turned and relit copies, until there are about `least` images."""
    copies = min(least // len(records), _MOST_COPIES) - 1
    if copies < 1:
        return records
    varied = records[np.tile(np.arange(len(records)), copies)]
    (further,) = rng.spawn(1)
    for crop, truth in zip(varied.crops, varied.truth):
        turn = rng.normal(0, _TURN) * np.array([[0, -1], [1, 0]])
        matrix = np.eye(2) + turn + rng.normal(0, _STRETCH, (2, 2))
        truth[:] = truth @ np.linalg.inv(matrix).T
        warped = resample(
            crop,
            np.c_[matrix, framing.centre - matrix @ framing.centre],
            framing.width,
            framing.height,
        )
        warped, truth[:] = _bent(warped, truth, framing, further)
        if framing.upright and further.random() < _CROWDED:
            warped = _beside(warped, truth, further.choice(records.crops), framing, further)
        curve = 255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, _GAMMA))
        crop[:] = cv2.LUT(warped, curve.round().astype(np.uint8))
    return records + varied


def _bent(
    crop: np.ndarray, truth: np.ndarray, framing: Framing, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A smooth random warp. A few shapes do not show all the ways in which the parts can move."""
    size = framing.width, framing.height
    knots = rng.normal(0, _BEND * framing.box_pixels, (_KNOTS, _KNOTS, 2)).astype(np.float32)
    shifts = cv2.resize(knots, size, interpolation=cv2.INTER_CUBIC)
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    bent = cv2.remap(crop, shifts, None, flags, borderMode=cv2.BORDER_REPLICATE)
    points = moved = framing.to_pixels(truth)
    for _ in range(4):  # The shifts say where each new pixel came from, so they must be inverted.
        x, y = np.clip(np.nan_to_num(moved).round(), 0, np.subtract(size, 1)).astype(int).T
        moved = points - shifts[y, x]
    return bent, framing.to_units(moved)


def _beside(
    crop: np.ndarray,
    truth: np.ndarray,
    other: np.ndarray,
    framing: Framing,
    rng: np.random.Generator,
) -> np.ndarray:
    """Put part of another crop past the landmarks on one side, as a neighbour would lie.

    A few photos would teach that the surroundings, or the photo's edge, are always the same.
    """
    y, x = np.indices(crop.shape)
    outward = rng.normal(size=2) * (framing.width, framing.height)
    outward /= np.linalg.norm(outward)
    edge = np.fmax.reduce(truth @ outward) + rng.uniform(*_GAPS)
    beyond = framing.to_units(np.stack([x, y], axis=-1)) @ outward > edge
    return np.where(beyond, np.roll(other, rng.integers(crop.shape), (0, 1)), crop)
