"""Shape-indexed pixels (section 2.4 of the paper)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Float16, UInt8, UInt16

from compress import take
from esrjax.cascade.channels import DIRECTIONS, PLANES, Channels
from esrjax.cascade.framing import Framing
from esrjax.cascade.geometry import Pose, Shape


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

        def nearest(position: Array, size: int) -> Array:
            pixel = jnp.clip(position * pixels_per_unit + size / 2, 0, size - 1)
            # The second clip catches NaN, from which a cast may make any integer.
            return jnp.clip(pixel.astype(jnp.int32), 0, size - 1)

        dx, dy = self.offset.astype(jnp.float32)
        x = take(shape[:, 0], self.landmark) + pose[0] * dx - pose[1] * dy
        y = take(shape[:, 1], self.landmark) + pose[1] * dx + pose[0] * dy
        place = jax.lax.optimization_barrier(nearest(y, rows) * columns + nearest(x, columns))

        def value(channel: Array) -> Array:
            flat = channel * (rows * columns) + place
            return take(picture.planes.ravel(), flat).astype(jnp.float32)

        channel = self.channel.astype(jnp.int32)
        if not picture.channels.blurs:
            return value(channel)

        def turned(steps: Array) -> Array:
            plane = jax.lax.rem(channel, PLANES)
            rotated = channel - plane + ((plane + steps) & (DIRECTIONS - 1))
            return jnp.where(plane < DIRECTIONS, rotated, channel)

        # Directions turn with the shape, so a tilted object reads as an upright one does.
        steps = jnp.arctan2(pose[1], pose[0]) * (DIRECTIONS / (2 * jnp.pi)) + DIRECTIONS
        whole, part = jax.lax.optimization_barrier((steps.astype(jnp.int32), steps % 1))
        return (1 - part) * value(turned(whole)) + part * value(turned(whole + 1))
