"""Cutting the crop that a model reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike

from esrjax.data.images import grey
from esrjax.geometry.boxes import Box
from esrjax.geometry.framing import UNTURNED, Framing

HALVE_FROM = 1.9  # For a slighter reduction, interpolation alone averages enough.
SKIP_FROM = 4 * HALVE_FROM  # From here on, four of the image's pixels stand for all under one.


@dataclass(frozen=True)
class Crop:
    """A part of an image, at the size that a model reads.

    Attributes:
        pixels: Grey levels.
        corner: Where the first of them lies in the image.
        step: How far apart they lie there.
        axes: The directions there of a row and of a column, where the crop is turned upright.
    """

    pixels: UInt8[np.ndarray, "height width"]
    corner: tuple[float, float]
    step: float
    axes: tuple[tuple[float, float], tuple[float, float]] = UNTURNED

    def to_image(self, points: ArrayLike) -> Float[np.ndarray, "... 2"]:
        return np.asarray(points, np.float64) @ self.axes * self.step + self.corner

    def from_image(self, points: ArrayLike) -> Float[np.ndarray, "... 2"]:
        return (np.asarray(points) - self.corner) / self.step @ np.transpose(self.axes)

    @property
    def as_complex(self) -> tuple[complex, complex, complex]:
        """The corner, and the steps along a row and down a column."""
        across, down = self.axes
        return complex(*self.corner), self.step * complex(*across), self.step * complex(*down)


def cut(image: np.ndarray, box: Box, framing: Framing) -> Crop:
    """`cut_frame` for a box."""
    left, top, right, bottom = box
    size = math.sqrt((right - left) * (bottom - top))
    return cut_frame(image, ((size, 0, (left + right) / 2), (0, size, (top + bottom) / 2)), framing)


def cut_frame(image: np.ndarray, frame: Sequence[Sequence[float]], framing: Framing) -> Crop:
    """Crop a uint8 image about a frame. The image's edge is repeated where the crop passes it."""
    (a, b, x), (c, d, y) = frame
    size = math.hypot(b, d)
    step, axes = size / framing.box_pixels, ((a / size, c / size), (b / size, d / size))
    (a, c), (b, d) = axes
    wide, high = step * (framing.width - 1) / 2, step * (framing.height - 1) / 2
    rows = _covered(y, abs(c) * wide + abs(d) * high + 2 * step, image.shape[0])
    columns = _covered(x, abs(a) * wide + abs(b) * high + 2 * step, image.shape[1])
    x, y = x - a * wide - b * high, y - c * wide - d * high
    region, skip = image[rows, columns], 1 if step < SKIP_FROM else int(step / HALVE_FROM)
    if skip > 1:
        sides = [-(-side // skip) for side in region.shape[1::-1]]
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        region = cv2.warpAffine(region, skip * np.eye(2, 3), sides, flags=flags)
    apart, left, top = step / skip, (x - columns.start) / skip, (y - rows.start) / skip
    to_region = (apart * a, apart * b, left), (apart * c, apart * d, top)
    pixels = resample(grey(region), to_region, framing.width, framing.height)
    return Crop(pixels, (x, y), step, axes)


def _covered(middle: float, reach: float, limit: int) -> slice:
    """The image's pixels that bear on a crop."""
    first = min(max(math.floor(middle - reach), 0), limit - 1)
    return slice(first, max(math.ceil(middle + reach) + 1, first + 1))


def resample(image: np.ndarray, to_image: Any, width: int, height: int) -> np.ndarray:
    """Bilinear samples, where the 2 × 3 matrix `to_image` takes each new pixel.

    Where they are far enough apart to alias, they come from the image halved as often as needed.
    """
    (a, b, x), (c, d, y) = to_image
    while abs(a * d - b * c) >= HALVE_FROM**2 and min(image.shape[:2]) > 1:
        image = halved(image)
        a, b, x, c, d, y = a / 2, b / 2, (x - 0.5) / 2, c / 2, d / 2, (y - 0.5) / 2
    return warped(image, np.array([a, b, x, c, d, y]).reshape(2, 3), width, height)


def halved(image: np.ndarray) -> np.ndarray:
    """A Gaussian takes several times as long as this mean, and wakes OpenCV's threads."""
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def warped(image: np.ndarray, to_image: np.ndarray, width: int, height: int) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        image, to_image, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
