"""Cutting the crop that a model reads."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike

from esrjax.cascade.framing import Framing
from esrjax.data.boxes import Box
from esrjax.data.images import grey

_HALVE_FROM = 2.8
_BILINEAR_UP_TO = 1.55  # Interpolation alone averages enough for a reduction this slight.


@dataclass(frozen=True)
class Crop:
    """Grey pixels whose first lies at `corner` in the image, and which are `step` apart there."""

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
    region, reduction = smoothed(grey(image[rows, columns]), step)
    to_region = np.array([[step, 0, x - columns.start], [0, step, y - rows.start]]) / reduction
    return Crop(resample(region, to_region, framing.width, framing.height), (x, y), step)


def _covered(start: float, step: float, count: int, limit: int) -> slice:
    """The image's pixels that bear on a crop, the smoothing's reach included."""
    first = min(max(math.floor(start - 3 * step), 0), limit - 1)
    return slice(first, max(math.ceil(start + (count + 2) * step) + 1, first + 1))


def smoothed(image: np.ndarray, step: float) -> tuple[np.ndarray, int]:
    """Remove the detail that samples `step` apart would alias. Also returns the reduction made."""
    reduction = 1
    while step >= _HALVE_FROM * reduction:
        image, reduction = cv2.pyrDown(image), 2 * reduction
    if (excess := (step / reduction) ** 2 - _BILINEAR_UP_TO**2) > 0.25:
        image = cv2.GaussianBlur(image, (0, 0), 0.6 * math.sqrt(excess))
    return image, reduction


def resample(image: np.ndarray, to_image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Bilinear samples, where the 2 × 3 matrix `to_image` takes each new pixel."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        image, to_image, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
