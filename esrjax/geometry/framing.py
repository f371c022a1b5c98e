"""How a box becomes a crop of fixed size."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Array

BoxSource = Literal["given", "detector", "image"]
UNTURNED = (1.0, 0.0), (0.0, 1.0)


@dataclass(frozen=True)
class Framing:
    """A crop of `height` × `width` pixels, centred on a box whose size spans `box_pixels`.

    A box's size is the square root of its area. The cascade measures shapes in that unit, from
    the box's centre. `boxes` says where the training boxes came from. If `upright`, the crops were
    cut about each object's own frame, so a box only says where to look for that. If `handed` too,
    the object has left and right specimens, and those of one hand are mirrored.
    """

    height: int
    width: int
    box_pixels: float
    boxes: BoxSource = "given"
    upright: bool = False
    handed: bool = False

    @property
    def centre(self) -> np.ndarray:
        return np.array([(self.width - 1) / 2, (self.height - 1) / 2], np.float32)

    def to_pixels[Points: (Array, np.ndarray)](self, shapes: Points) -> Points:
        return shapes * self.box_pixels + self._centre_for(shapes)

    def to_units[Points: (Array, np.ndarray)](self, points: Points) -> Points:
        return (points - self._centre_for(points)) / self.box_pixels

    def _centre_for(self, points: Array | np.ndarray) -> np.ndarray:
        return self.centre.reshape([1] * (points.ndim - 1) + [2])
