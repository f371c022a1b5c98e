"""Cutting the crop that a model reads."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike

from esrjax.data.images import grey
from esrjax.geometry.boxes import Box
from esrjax.geometry.framing import Framing

_HALVE_FROM = 1.9  # For a slighter reduction, interpolation alone averages enough.


@dataclass(frozen=True)
class Crop:
    """A part of an image, at the size that a model reads.

    Attributes:
        pixels: Grey levels.
        corner: Where the first of them lies in the image.
        step: How far apart they lie there.
    """

    pixels: UInt8[np.ndarray, "height width"]
    corner: tuple[float, float]
    step: float

    def to_image(self, points: ArrayLike) -> Float[np.ndarray, "... 2"]:
        return np.asarray(points, np.float64) * self.step + self.corner

    def from_image(self, points: ArrayLike) -> Float[np.ndarray, "... 2"]:
        return (np.asarray(points) - self.corner) / self.step


def cut(image: np.ndarray, box: Box, framing: Framing) -> Crop:
    """Crop a uint8 image about a box. The image's edge is repeated where the crop goes past it."""
    left, top, right, bottom = box
    step = math.sqrt((right - left) * (bottom - top)) / framing.box_pixels
    x = (left + right - step * (framing.width - 1)) / 2
    y = (top + bottom - step * (framing.height - 1)) / 2
    rows = _covered(y, step, framing.height, image.shape[0])
    columns = _covered(x, step, framing.width, image.shape[1])
    to_region = (step, 0, x - columns.start), (0, step, y - rows.start)
    pixels = resample(grey(image[rows, columns]), to_region, framing.width, framing.height)
    return Crop(pixels, (x, y), step)


def _covered(start: float, step: float, count: int, limit: int) -> slice:
    """The image's pixels that bear on a crop, the halving's reach included."""
    first = min(max(math.floor(start - 2 * step), 0), limit - 1)
    return slice(first, max(math.ceil(start + (count + 1) * step) + 1, first + 1))


def resample(image: np.ndarray, to_image: Any, width: int, height: int) -> np.ndarray:
    """Bilinear samples, where the 2 × 3 matrix `to_image` takes each new pixel.

    Where they are far enough apart to alias, they come from the image halved as often as needed.
    """
    (a, b, x), (c, d, y) = to_image
    while abs(a * d - b * c) >= _HALVE_FROM**2 and min(image.shape[:2]) > 1:
        # A Gaussian takes several times as long as this mean, and wakes OpenCV's threads.
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        a, b, x, c, d, y = a / 2, b / 2, (x - 0.5) / 2, c / 2, d / 2, (y - 0.5) / 2
    return cv2.warpAffine(
        image,
        np.array([a, b, x, c, d, y]).reshape(2, 3),
        (width, height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
