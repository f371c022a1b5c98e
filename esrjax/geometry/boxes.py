"""Boxes are `(left, top, right, bottom)` in pixels."""

from typing import Any

import numpy as np

from esrjax._base.errors import InputError

Box = tuple[float, float, float, float]
BoxLike = Any  # Four numbers, or a dlib rectangle or detection.

_FARTHEST = 1e7


def as_box(box: BoxLike) -> Box:
    """Check a box, and name the likely mix-up if it cannot be one."""
    box = getattr(box, "rect", box)
    if callable(getattr(box, "left", None)):
        box = box.left(), box.top(), box.right(), box.bottom()
    try:
        left, top, right, bottom = map(float, box)
    except (TypeError, ValueError):
        raise InputError(
            f"a box is four numbers (left, top, right, bottom), not {box!r}."
        ) from None
    box = left, top, right, bottom
    if not abs(left) + abs(top) + abs(right) + abs(bottom) < _FARTHEST:
        raise InputError(f"the box {_shown(box)} is not finite, or far beyond any image.")
    if right <= left or bottom <= top:
        raise InputError(
            f"the box {_shown(box)} is {'empty' if right == left or bottom == top else 'inverted'}."
            " Boxes are (left, top, right, bottom). If this is (x, y, w, h), pass"
            " (x, y, x + w, y + h); if it is (top, right, bottom, left), reorder it."
        )
    if right - left < 2 and bottom - top < 2:
        raise InputError(
            f"the box {_shown(box)} is under two pixels across. "
            "If these are fractions of the image, multiply them by its width and height."
        )
    return box


def box_in(image: np.ndarray, box: BoxLike) -> Box:
    """`as_box`, for a box that must overlap `image`."""
    left, top, right, bottom = box = as_box(box)
    height, width = image.shape[:2]
    if right < 0 or bottom < 0 or left > width - 1 or top > height - 1:
        raise InputError(
            f"the box {_shown(box)} lies wholly outside the {width} × {height} image. "
            "Are x and y swapped, or was it found in another image, or at another size?"
        )
    return box


def whole(image: np.ndarray) -> Box:
    return -0.5, -0.5, image.shape[1] - 0.5, image.shape[0] - 0.5


def around(points: np.ndarray) -> np.ndarray:
    """The tight box of the known points of each shape."""
    return np.concatenate([np.fmin.reduce(points, -2), np.fmax.reduce(points, -2)], axis=-1)


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: np.ndarray) -> np.ndarray:
    """The square root of the area."""
    return np.sqrt(np.prod(boxes[..., 2:] - boxes[..., :2], axis=-1))


def overlaps(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Intersection over union."""
    sides = np.minimum(boxes[..., 2:], box[..., 2:]) - np.maximum(boxes[..., :2], box[..., :2])
    shared = np.prod(np.maximum(sides, 0), axis=-1)
    return shared / (sizes(boxes) ** 2 + sizes(box) ** 2 - shared)


def moved(boxes: np.ndarray, shift: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Shift boxes by a share of their sides, and scale them about their centres."""
    sides = boxes[..., 2:] - boxes[..., :2]
    centre, half = centres(boxes) + shift * sides, np.asarray(scale)[..., None] * sides / 2
    return np.concatenate([centre - half, centre + half], axis=-1)


def _shown(box: Box) -> str:
    return "({:g}, {:g}, {:g}, {:g})".format(*box)


def follow_the_landmarks(boxes: np.ndarray, points: np.ndarray) -> bool:
    """Whether the boxes are the landmarks' bounds, padded by a fixed share or a fixed amount."""
    tight = around(points)
    if len(boxes) < 5 or not (sizes(tight) > 0).all():
        return False
    padding = boxes - tight
    relative = padding / np.tile(tight[:, 2:] - tight[:, :2], 2)
    scatter = min(relative.std(axis=0).max(), padding.std(axis=0).max() / sizes(tight).mean())
    return bool(scatter < 0.015)
