"""Feature extractors, which turn a crop into the planes that probes read."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt8

from compress import take
from esrjax._base.errors import InputError
from esrjax.geometry.similarity import Pose

Crop = UInt8[Array, "height width"]
Planes = UInt8[Array, "channels rows columns"]

MOST_CHANNELS = 256


class Channels(ABC):
    """A feature extractor. It is a static part of a model, so it must be hashable.

    A subclass gives `__call__`, and may change how probes choose and read its planes.
    """

    @abstractmethod
    def __call__(self, pixels: Crop) -> Planes:
        """Planes that cover the crop, at its own resolution or a coarser one."""

    def choose(
        self, count: int, progress: Float[Array, ""], uniform: Float[Array, " probes"]
    ) -> Int[Array, " probes"]:
        """Each probe's plane, out of `count`, at a stage whose `progress` is from 0 to 1."""
        return jnp.floor(uniform * count).astype(jnp.int32)

    def read(
        self,
        planes: Planes,
        channel: Int[Array, " probes"],
        place: Int[Array, " probes"],
        pose: Pose,
    ) -> Float[Array, " probes"]:
        """The values at flat `place`s in the planes, for a shape with this `pose`."""
        return take(planes.ravel(), channel * planes[0].size + place).astype(jnp.float32)


@dataclass(frozen=True)
class Pixels(Channels):
    """The paper's features: the grey crop itself."""

    def __call__(self, pixels: Crop) -> Planes:
        return pixels[None]


@dataclass(frozen=True)
class FunctionChannels(Channels):
    """A plain function of a crop, as a feature extractor."""

    function: Callable[[Crop], Planes]

    def __call__(self, pixels: Crop) -> Planes:
        planes = self.function(pixels)
        if planes.ndim != 3 or planes.dtype != jnp.uint8 or len(planes) > MOST_CHANNELS:
            raise InputError(
                f"channels are uint8 of shape (up to {MOST_CHANNELS}, rows, columns), not "
                f"{planes.dtype} of {planes.shape}. Scale them to use the range from 0 to 255."
            )
        return planes
