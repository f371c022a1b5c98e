"""Oriented gradients at several blurs, which are the default features.

The planes are laid end to end in one vector, where a neighbour is a fixed distance away. Every
stencil is then one long loop, which takes half the time of a loop over short rows. A border of
zeros keeps rows and planes from bleeding into each other.
"""

from dataclasses import dataclass
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from compress import mix, take
from esrjax._base.arrays import AnyArray, namespace
from esrjax.features.channels import Channels, Crop, Planes
from esrjax.geometry.similarity import Pose

DIRECTIONS = 8
_FLAT_GRADIENT = 0.04  # Contrast normalisation must not blow noise up into edges.
_GAIN = 160.0
_BORDER = 2
_SHARP_FROM = 0.55  # By this share of the cascade, probes have come down to the least blur.

_ANGLES = 2 * np.pi * (np.arange(DIRECTIONS)[:, None] + [0, 1]) / DIRECTIONS
_EDGES = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1, dtype=np.float32)
_MIDDLES, _TO_WEIGHTS = _EDGES.sum(axis=2).T, np.linalg.inv(_EDGES).swapaxes(1, 2)

# XLA would otherwise compute a stencil's input again for each of its taps.
_keep = jax.lax.optimization_barrier


@dataclass(frozen=True)
class Gradients(Channels):
    """Contrast-normalised gradients at half size.

    Plane `8 * blur + direction` is the gradient along `direction * 45°`. Each blur is about twice
    as wide as the one before. With `grey`, each blur has the brightness as a ninth plane. New
    models go without, as it makes a fit depend on the light. Those of format 1 need it.
    """

    blurs: int
    grey: bool = False

    @property
    def planes_per_blur(self) -> int:
        return DIRECTIONS + self.grey

    def __call__(self, pixels: Crop) -> Planes:
        rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
        gradients, grey = _pooled_gradients(pixels)
        contrast = _blurred([reduce(jnp.add, gradients)], columns, 2)[-1]
        gradients = _keep(gradients * _keep(_GAIN / (contrast + _FLAT_GRADIENT))[None])
        levels = _blurred([gradients.ravel(), *[grey] * self.grey], columns, self.blurs)
        # By way of int32, an exported cast is spared its search for NaN.
        levels = _keep([jnp.clip(x, 0, 255).astype(jnp.int32).astype(jnp.uint8) for x in levels])
        return _keep(jnp.concatenate(levels)).reshape(-1, rows, columns)

    def choose(
        self, count: int, progress: Float[Array, ""], uniform: Float[Array, " probes"]
    ) -> Int[Array, " probes"]:
        """Probes take the directions in turn, and the blur falls from stage to stage."""
        blur = (self.blurs - 1) * jnp.maximum(0, 1 - progress / _SHARP_FROM) + uniform
        blur = jnp.minimum(blur.astype(jnp.int32), self.blurs - 1)
        return self.planes_per_blur * blur + jnp.arange(len(uniform)) % DIRECTIONS

    def read(
        self,
        planes: Planes,
        channel: Int[Array, " probes"],
        place: Int[Array, " probes"],
        pose: Pose,
    ) -> Float[Array, " probes"]:
        """Directions turn with the shape, so a tilted object reads as an upright one does."""
        sector, weights = _keep(_between_directions(pose))
        starts = take(self._turned(channel) * planes[0].size, sector)
        return mix(weights, take(planes.ravel(), starts + place[None]).astype(jnp.float32))

    def _turned(self, channel: Int[Array, " probes"]) -> Int[Array, "sectors 2 probes"]:
        """The two planes that stand for each probe's own in each sector. Grey does not turn."""
        channel = channel[None, None]
        plane = jax.lax.rem(channel, np.int32(self.planes_per_blur))
        steps = np.add.outer(range(DIRECTIONS), [[0], [1]]).astype(np.int32)
        turned = channel - plane + ((plane + steps) & (DIRECTIONS - 1))
        return jnp.where(plane < DIRECTIONS, turned, channel) if self.grey else turned


def along_directions(dx: AnyArray, dy: AnyArray) -> AnyArray:
    """The part of each gradient that points along each direction, on a new first axis."""
    angles = (2 * np.pi * np.arange(DIRECTIONS, dtype="f4") / DIRECTIONS).reshape(
        -1, *[1] * dx.ndim
    )
    return namespace(dx).maximum(np.cos(angles) * dx[None] + np.sin(angles) * dy[None], 0)


def _between_directions(pose: Pose) -> tuple[Int[Array, ""], Float[Array, " 2"]]:
    """The first of the two directions that a pose points between, and the weight of each."""
    sector = jnp.argmax(mix(pose, _MIDDLES))
    weights = mix(pose, take(_TO_WEIGHTS, sector)) + 1e-12
    return sector, weights / weights.sum()


def _pooled_gradients(
    pixels: Crop,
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
        along = along_directions(dx, dy)
        return along * along * along * weight[None]  # The magnitude times the cubed cosine.

    grey = (at(0, 0) + at(0, 1) + at(1, 0) + at(1, 1)) * inside * 255
    return _keep(shares(0, 0) + shares(0, 1) + shares(1, 0) + shares(1, 1)), grey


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
