"""Shape-indexed pixels (section 2.4 of the paper)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float16, Int, UInt8, UInt16

from compress import mix, take
from esrjax.features.channels import DIRECTIONS, PLANES, Channels
from esrjax.geometry.framing import Framing
from esrjax.geometry.similarity import Pose, Shape, turn

_ANGLES = 2 * np.pi * (np.arange(DIRECTIONS)[:, None] + [0, 1]) / DIRECTIONS
_EDGES = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1, dtype=np.float32)
_MIDDLES, _TO_WEIGHTS = _EDGES.sum(axis=2).T, np.linalg.inv(_EDGES).swapaxes(1, 2)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Picture:
    """The channels of one crop, and what is needed to find a point in them."""

    planes: UInt8[Array, "channels rows columns"]
    framing: Framing = jax.tree.static()
    channels: Channels = jax.tree.static()


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Probes:
    """Places to read, each at an offset from a landmark, in the frame of the mean shape."""

    landmark: UInt16[Array, " probes"]
    offset: Float16[Array, "2 probes"]
    channel: UInt8[Array, " probes"]

    def read(self, picture: Picture, shape: Shape, pose: Pose) -> Float[Array, " probes"]:
        """The nearest pixel to each probe (equation 9). `pose` takes the mean shape to `shape`."""
        _, rows, columns = picture.planes.shape
        pixels_per_unit = picture.framing.box_pixels / picture.channels.stride
        size = np.array([[columns], [rows]], np.float32)

        anchors = take(shape, self.landmark).T
        offsets = turn(self.offset.T.astype(jnp.float32), pose).T
        position = (anchors + offsets) * pixels_per_unit + size / 2
        x, y = jnp.floor(jnp.minimum(jnp.maximum(position, 0), size - 1))
        # The clip catches NaN, from which a cast may make any integer.
        place = jnp.clip((y * columns + x).astype(jnp.int32), 0, rows * columns - 1)
        place = jax.lax.optimization_barrier(place)

        channel = self.channel.astype(jnp.int32)
        if not picture.channels.blurs:
            return take(picture.planes.ravel(), place).astype(jnp.float32)
        # Directions turn with the shape, so a tilted object reads as an upright one does.
        sector, weights = jax.lax.optimization_barrier(_between_directions(pose))
        planes = take(_turned(channel) * (rows * columns), sector)
        values = take(picture.planes.ravel(), planes + place[None]).astype(jnp.float32)
        return mix(weights, values)


def _between_directions(pose: Pose) -> tuple[Int[Array, ""], Float[Array, " 2"]]:
    """The first of the two directions that a pose points between, and the weight of each."""
    sector = jnp.argmax(mix(pose, _MIDDLES))
    weights = mix(pose, take(_TO_WEIGHTS, sector)) + 1e-12
    return sector, weights / weights.sum()


def _turned(channel: Int[Array, " probes"]) -> Int[Array, "sectors 2 probes"]:
    """The two channels that stand for each probe's own in each sector. Grey does not turn."""
    channel, plane = channel[None, None], jax.lax.rem(channel, np.int32(PLANES))[None, None]
    steps = np.arange(DIRECTIONS, dtype=np.int32)[:, None, None] + np.array([[0], [1]], np.int32)
    return jnp.where(
        plane < DIRECTIONS, channel - plane + ((plane + steps) & (DIRECTIONS - 1)), channel
    )
