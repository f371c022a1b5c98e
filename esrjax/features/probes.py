"""Shape-indexed features (section 2.4 of the paper)."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float16, UInt8, UInt16

from compress import take
from esrjax._base.errors import InputError
from esrjax.features.channels import Channels, Crop, Planes
from esrjax.geometry.framing import Framing
from esrjax.geometry.similarity import Pose, Shape, turn


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class FeatureMap:
    """The channels of one crop, and what is needed to find a point in them."""

    planes: Planes
    framing: Framing = jax.tree.static()
    channels: Channels = jax.tree.static()

    @classmethod
    def of(cls, pixels: Crop, framing: Framing, channels: Channels) -> Self:
        expected = (framing.height, framing.width)
        if pixels.shape != expected or pixels.dtype != jnp.uint8:
            raise InputError(
                f"expected uint8 pixels of shape {expected}, not {pixels.dtype} of {pixels.shape}. "
                "Cut them with esrjax.crop, and use jax.vmap for a batch."
            )
        return cls(channels(pixels), framing, channels)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Probes:
    """Places to read, each at an offset from a landmark, in the frame of the mean shape."""

    landmark: UInt16[Array, " probes"]
    offset: Float16[Array, "2 probes"]
    channel: UInt8[Array, " probes"]

    def read(self, image: FeatureMap, shape: Shape, pose: Pose) -> Float[Array, " probes"]:
        """The nearest pixel to each probe (equation 9). `pose` takes the mean shape to `shape`."""
        (_, rows, columns), framing = image.planes.shape, image.framing
        size = np.array([[columns], [rows]], np.float32)
        per_unit = size * framing.box_pixels / np.array([[framing.width], [framing.height]], "f4")

        # Apart from the gather, the arithmetic can be vectorised.
        anchors = jax.lax.optimization_barrier(take(shape, self.landmark).T)
        offsets = turn(self.offset.T.astype(jnp.float32), pose).T
        position = (anchors + offsets) * per_unit + size / 2
        x, y = jnp.floor(jnp.minimum(jnp.maximum(position, 0), size - 1))
        # The clip catches NaN, from which a cast may make any integer.
        place = jnp.clip((y * columns + x).astype(jnp.int32), 0, rows * columns - 1)
        place = jax.lax.optimization_barrier(place)
        return image.channels.read(image.planes, self.channel.astype(jnp.int32), place, pose)
