"""The images that probes read: the grey crop itself, or its oriented gradients at several blurs.

The planes are laid end to end in one vector, where a neighbour is a fixed distance away. Every
stencil is then one long loop, which takes half the time of a loop over short rows. A border of
zeros keeps rows and planes from bleeding into each other.
"""

from dataclasses import dataclass
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

DIRECTIONS = 8
PLANES = DIRECTIONS + 1
_ANGLES = (2 * np.pi * np.arange(DIRECTIONS, dtype=np.float32) / DIRECTIONS)[:, None]
_FLAT_GRADIENT = 0.04  # Contrast normalisation must not blow noise up into edges.
_GAIN = 160.0
_BORDER = 2

# XLA would otherwise compute a stencil's input again for each of its taps.
_keep = jax.lax.optimization_barrier


@dataclass(frozen=True)
class Channels:
    """With `blurs=0`, the paper's grey pixels. Otherwise gradient channels at half size.

    Channel `9 * blur + plane` is the gradient along `plane * 45°`, or grey for plane 8. Each blur
    is about twice as wide as the one before. A stored model may read grey, but training leaves it
    out, as it only makes a fit depend on the light.
    """

    blurs: int

    @property
    def count(self) -> int:
        return max(1, PLANES * self.blurs)

    @property
    def stride(self) -> int:
        """Crop pixels to a channel pixel. Crop and channels cover the same area."""
        return 2 if self.blurs else 1

    def __call__(self, pixels: UInt8[Array, "height width"]) -> UInt8[Array, "count rows columns"]:
        if not self.blurs:
            return pixels[None]
        rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
        gradients, grey = _pooled_gradients(pixels)
        contrast = _blurred([reduce(jnp.add, gradients)], columns, 2)[-1]
        gradients = _keep(gradients * _keep(_GAIN / (contrast + _FLAT_GRADIENT))[None])
        levels = _blurred([gradients.ravel(), grey], columns, self.blurs)
        # By way of int32, an exported cast is spared its search for NaN.
        levels = _keep([jnp.clip(x, 0, 255).astype(jnp.int32).astype(jnp.uint8) for x in levels])
        return _keep(jnp.concatenate(levels)).reshape(self.count, rows, columns)


def _pooled_gradients(
    pixels: UInt8[Array, "height width"],
) -> tuple[Float[Array, "8 area"], Float[Array, " area"]]:
    """Each direction's share of the gradient, and the brightness, averaged over 2 × 2 pixels."""
    rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
    inside = jnp.pad(jnp.full((rows - 2 * _BORDER, columns - 2 * _BORDER), 0.25, "f4"), _BORDER)
    inside = _keep(inside).ravel()
    brightness = _keep(jnp.sqrt(pixels.astype(jnp.float32) / 255))
    phases = _keep([brightness[y::2, x::2] for y in (0, 1) for x in (0, 1)])
    phases = _between_zeros([phase.ravel() for phase in phases], columns)

    def at(y: int, x: int) -> Array:
        start = (2 * (y % 2) + x % 2) * rows * columns + (1 + y // 2) * columns + x // 2
        return phases[start : start + rows * columns]

    def shares(y: int, x: int) -> Array:
        dx, dy = _keep((at(y, x + 1) - at(y, x - 1), at(y + 1, x) - at(y - 1, x)))
        weight = _keep(inside / (dx * dx + dy * dy + 1e-9))
        along = jnp.maximum(np.cos(_ANGLES) * dx[None] + np.sin(_ANGLES) * dy[None], 0)
        return along * along * along * weight[None]  # The magnitude times the cubed cosine.

    grey = (at(0, 0) + at(0, 1) + at(1, 0) + at(1, 1)) * inside * 255
    return _keep((shares(0, 0) + shares(0, 1) + shares(1, 0) + shares(1, 1), grey))


def _between_zeros(parts: list[Array], zeros: int) -> Array:
    # With nothing fused into it, a concatenation is a plain copy.
    blank = jnp.zeros(zeros, jnp.float32)
    return _keep(jnp.concatenate(_keep([blank, *parts, blank])))


def _blurred(parts: list[Array], columns: int, blurs: int) -> list[Array]:
    """Repeated [1 2 1] blurs along both axes, with the taps 1, 2, 4, … pixels apart."""
    size, spare = sum(map(len, parts)), (2**blurs - 1) * (columns + 1)
    planes, levels = _between_zeros(parts, spare), []
    for level in range(blurs):
        for gap in (2**level, 2**level * columns):
            middle = planes[gap:-gap]
            planes = _keep(planes[: -2 * gap] + middle + middle + planes[2 * gap :])
            spare -= gap
        levels.append(planes[spare : spare + size] * 16.0 ** -(level + 1))
    return levels
