"""A frame says where an object is: its centre, its size and its angle.

It is the 2 × 3 matrix that takes box units to image pixels. A box is a frame with no angle, and
the frame of an object's mirror image has its x axis reversed.
"""

from typing import Any

import numpy as np
from jaxtyping import Complex, Float

from esrjax._base.arrays import namespace
from esrjax.geometry import boxes

Frames = Float[Any, "*frames 2 3"]
Numbers = Complex[Any, "*frames"]

LEAST_SPREAD = 1e-3  # In box units squared.
_REVERSED_X = np.array([-1, 1, 1])


def frames_at(centres: Numbers, axes: Numbers) -> Frames:
    """From complex numbers: each centre, and each x axis, whose length is the frame's size."""
    xp = namespace(centres, axes)
    columns = xp.stack(xp.broadcast_arrays(axes, 1j * axes, centres), axis=-1)
    return xp.stack([columns.real, columns.imag], axis=-2)


def as_complex(points: Float[Any, "... 2"]) -> Numbers:
    return points[..., 0] + 1j * points[..., 1]


def centres(frames: Frames) -> Numbers:
    return as_complex(frames[..., 2])


def axes(frames: Frames) -> Numbers:
    """Each x axis, as it is before any reversal."""
    return -1j * as_complex(frames[..., 1])


def sizes(frames: Frames) -> Float[Any, "*frames"]:
    return abs(axes(frames))


def reversed_x(frames: Frames) -> Frames:
    return frames * _REVERSED_X


def are_reversed(frames: Frames) -> Any:
    return frames[..., 0, 0] * frames[..., 1, 1] < frames[..., 0, 1] * frames[..., 1, 0]


def of_boxes(corners: Float[np.ndarray, "*frames 4"]) -> Frames:
    return frames_at(as_complex(boxes.centres(corners)), boxes.sizes(corners))


def squares(frames: Frames) -> Float[np.ndarray, "*frames 4"]:
    """The box of each frame's centre and size."""
    middle, half = frames[..., 2], sizes(frames)[..., None] / 2
    return np.concatenate([middle - half, middle + half], axis=-1)


def to_image(frames: Frames, points: Float[Any, "*frames points 2"]) -> Any:
    return points @ frames[..., :2].mT + frames[..., None, :, 2]


def to_units(frames: Frames, points: Float[Any, "*frames points 2"]) -> Any:
    return (points - frames[..., None, :, 2]) @ np.linalg.inv(frames[..., :2]).mT


def composed(outer: Frames, inner: Frames) -> Frames:
    """The `inner` frames, which are given in the units of the `outer` ones, in pixels."""
    return outer[..., :2] @ inner + outer * np.array([0, 0, 1])


def fitted(shape: np.ndarray, onto: np.ndarray, like: Frames | None = None) -> Frames:
    """The frames in which `shape` lies closest to the known landmarks of each of `onto`.

    They are reversed where those that they are `like` are. Landmarks that all lie in one place
    have no size or angle, so they take that of `like` too, or else NaN.
    """
    hand: Any = 1 if like is None else np.where(are_reversed(like), -1, 1)[..., None]
    theirs, known = as_complex(onto), ~np.isnan(onto[..., 0])
    ours, theirs = hand * shape[..., 0] + 1j * shape[..., 1], np.where(known, theirs, 0)
    shares = known / np.maximum(known.sum(axis=-1, keepdims=True), 1)
    here, there = np.vecdot(shares, ours), np.vecdot(shares, theirs)
    ours = ours - here[..., None]
    spread = np.vecdot(shares, abs(ours) ** 2)
    axis = np.vecdot(shares * ours, theirs) / np.maximum(spread, LEAST_SPREAD)
    telling = (spread > LEAST_SPREAD) & (abs(axis) > LEAST_SPREAD)
    axis = np.where(telling, axis, np.nan if like is None else axes(like))
    frames = frames_at(there - axis * here, axis)
    frames[..., 0] *= hand
    return frames


def fitted_either_way(shape: np.ndarray, onto: np.ndarray) -> Frames:
    """`fitted`, and reversed wherever the mirror image of `shape` lies closer."""
    ways = np.array([fitted(shape, onto), reversed_x(fitted(shape * (-1, 1), onto))])
    plain, other = np.nansum((to_image(ways, shape) - onto) ** 2, axis=(-2, -1))
    return np.where((other < plain)[..., None, None], ways[1], ways[0])
