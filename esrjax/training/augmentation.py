"""More images out of few."""

import cv2
import numpy as np

from esrjax._base.arrays import known_mean
from esrjax.data.crops import resample
from esrjax.geometry.frames import as_complex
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
_COVER_SIDES = 0.2, 0.6  # Of the object's size.
_NEIGHBOURS = 3
_LEAST_GAP = 0.01
_MOST_FAVOURED = 6.0
_PLENTY = 20_000  # Among so many images, even rare shapes are many.


def copied_rows(truth: np.ndarray, least: int, rarity: float) -> np.ndarray:
    """The rows to make copies of: for about `least` images in all, and more of the rare shapes."""
    if len(truth) > max(least, _PLENTY):
        return np.empty(0, int)
    shares = np.minimum(rarities(truth) ** rarity, _MOST_FAVOURED)
    each = min(least // len(truth), _MOST_COPIES)
    wanted = (each - 1) * shares / shares.mean() if each > 1 else shares - 1
    counts = np.diff(np.round(np.cumsum([0, *wanted])))
    return np.nonzero(counts > np.arange(counts.max())[:, None])[1]


def rarities(truth: np.ndarray) -> np.ndarray:
    """How unusual each shape's most unusual part is, where 1 is usual.

    A part is the gap between two landmarks that lie close, so a shut eye counts too.
    """
    if (points := as_complex(truth)).shape[1] < 2:
        return np.ones(len(points))
    mean = known_mean(points, axis=0)
    nearest = np.argsort(abs(mean[:, None] - mean), axis=1)[:, 1 : 1 + _NEIGHBOURS]
    gaps = np.log(abs(points[..., None] - points[:, nearest]) + _LEAST_GAP).reshape(len(truth), -1)
    gaps = gaps - known_mean(gaps, axis=0)
    oddness = np.nan_to_num(abs(gaps) / (known_mean(abs(gaps), axis=0) + 0.01))
    highest = np.sort(oddness, axis=1)[:, -2 * _NEIGHBOURS :].sum(axis=1) + 1e-6
    return np.maximum(highest / np.median(highest), 1)


def varied_copies(
    records: LabelledCrops, rows: np.ndarray, framing: Framing, rng: np.random.Generator
) -> LabelledCrops:
    """Stretched, bent, turned and relit copies of some rows."""
    varied, (further,) = records[rows], rng.spawn(1)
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
    return varied


def cover(
    crop: np.ndarray,
    points: np.ndarray,
    other: np.ndarray,
    framing: Framing,
    rng: np.random.Generator,
) -> None:
    """Hide a part of the object, in place: behind a plain patch, or a piece of an `other` crop."""
    centre = rng.choice(points[~np.isnan(points[:, 0])]) + rng.normal(0, 0.05, 2)
    side, shape = rng.uniform(*_COVER_SIDES), np.exp(rng.normal(0, 0.35))
    side *= max(np.sqrt(np.prod(np.nanmax(points, axis=0) - np.nanmin(points, axis=0))), 0.25)
    sides = framing.box_pixels * side * np.array([shape, 1 / shape])
    angle = rng.uniform(0, 180) * (rng.random() < 0.6)
    outline = framing.to_pixels(centre).tolist(), sides.tolist(), angle
    mask = np.zeros_like(crop)
    if rng.random() < 0.6:
        cv2.fillConvexPoly(mask, cv2.boxPoints(outline).round().astype(np.int32), 1)
    else:
        cv2.ellipse(mask, outline, 1, -1)
    if rng.random() < 0.5:
        patch = np.roll(other[::-1], rng.integers(crop.shape), (0, 1))
    else:
        grain = 255 * rng.random() ** 4 * (rng.random(crop.shape, np.float32) - 0.5)
        patch = np.clip(rng.uniform(-20, 260) + grain, 0, 255).astype(np.uint8)
    cv2.copyTo(patch, mask, crop)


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
