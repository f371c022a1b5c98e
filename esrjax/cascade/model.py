"""A trained model."""

from dataclasses import dataclass, replace
from typing import Self

import jax
from jaxtyping import Array, Float, UInt8

from esrjax.cascade.confidence import ConfidenceHead
from esrjax.cascade.origin import Origin
from esrjax.cascade.stage import Stage
from esrjax.features.channels import Channels
from esrjax.geometry.framing import Framing
from esrjax.geometry.similarity import Shape


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Model:
    """An immutable pytree. Shapes are in box units (see `Framing`).

    Every array of `stages` has a leading axis of stages. `starts` are representative shapes, of
    which `default_starts` are used unless the caller says otherwise; a single start is the mean.
    """

    mean_shape: Shape
    starts: Float[Array, "starts landmarks 2"]
    stages: Stage
    confidence: ConfidenceHead
    # As a static field, the origin would make every model compile anew.
    origin_bytes: UInt8[Array, " bytes"]
    framing: Framing = jax.tree.static()
    channels: Channels = jax.tree.static()
    default_starts: int = jax.tree.static()

    @property
    def landmarks(self) -> int:
        return self.mean_shape.shape[-2]

    @property
    def stage_count(self) -> int:
        return self.stages.ferns.threshold.shape[-3]

    @property
    def depth(self) -> int:
        return self.stages.ferns.threshold.shape[-2]

    @property
    def ferns_per_stage(self) -> int:
        return self.stages.ferns.threshold.shape[-1]

    @property
    def origin(self) -> Origin:
        return Origin.from_bytes(self.origin_bytes)

    def stage(self, index: int) -> Stage:
        return jax.tree.map(lambda stacked: stacked[index], self.stages)

    def with_origin(self, origin: Origin) -> Self:
        return replace(self, origin_bytes=jax.device_put(origin.to_bytes()))
