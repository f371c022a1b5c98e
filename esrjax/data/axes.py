"""How a file counts its coordinates, and the way between those and ours."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from esrjax.data.headers import Header, read_header


@dataclass(frozen=True)
class Axes:
    """Ours are the default: pixels of the image as displayed, from the first one's centre, y down.

    Attributes:
        origin: The coordinate of the first pixel's centre.
        fractions: Whether coordinates are shares of the width and the height.
        y_up: Whether y is the height less the row, as morphometric tools have it.
        stored: Whether they are of the pixels as stored, before EXIF turns them.
    """

    origin: float = 0.0
    fractions: bool = False
    y_up: bool = False
    stored: bool = False

    @property
    def need_size(self) -> bool:
        return self.fractions or self.y_up

    def on(self, headers: Sequence[Header]) -> "Placement":
        """These axes, for the records of images with these headers."""
        size = np.array([header.size for header in headers], float).reshape(-1, 2)
        scale = size.copy() if self.fractions else np.ones_like(size)
        shift, swapped = np.full_like(size, -self.origin), np.zeros(len(size), bool)
        if self.y_up:
            scale[:, 1], shift[:, 1] = -scale[:, 1], size[:, 1] - self.origin
        if self.stored:
            swapped = np.array([header.transposed for header in headers], bool)
            backward = np.array([header.reversed for header in headers], bool).reshape(-1, 2)
            scale, shift = (
                np.where(backward, -scale, scale),
                np.where(backward, size - 1 - shift, shift),
            )
        return Placement(swapped[:, None, None], scale[:, None], shift[:, None])

    def on_images(self, images: Sequence[Path]) -> "Placement":
        headers = {image: read_header(image) for image in dict.fromkeys(images)}
        return self.on([headers[image] for image in images])


@dataclass(frozen=True, eq=False)
class Placement:
    """Takes each record's points, of shape (records, points, 2), or its box, to pixels and back."""

    swapped: np.ndarray
    scale: np.ndarray
    shift: np.ndarray

    def to_pixels(self, values: np.ndarray) -> np.ndarray:
        return _like(values, self._swap(_as_points(values)) * self.scale + self.shift, self.scale)

    def to_file(self, values: np.ndarray) -> np.ndarray:
        points = self._swap((_as_points(values) - self.shift) / self.scale)
        return _like(values, points, self._swap(self.scale))

    def _swap(self, points: np.ndarray) -> np.ndarray:
        return np.where(self.swapped, points[..., ::-1], points)


def _as_points(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), 2, 2) if values.ndim == 2 else values


def _like(values: np.ndarray, points: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Boxes again, if `values` were. Along an axis that is reversed, their sides change places."""
    if values.ndim != 2:
        return points
    return np.where(scale < 0, points[:, ::-1], points).reshape(-1, 4)
