"""What a stage learns from, and the sums over it."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt8

from esrjax.features.channels import Channels
from esrjax.geometry.framing import Framing
from esrjax.geometry.similarity import Shape


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Samples:
    """Crops and their true shapes in box units.

    Images that are not `counted` are moved by every stage but teach it nothing: they are the
    validation set, and padding. `known` is None where no landmark is missing. `extent` is the
    object's size in box units.
    """

    crops: UInt8[Array, "images height width"]
    truth: Float[Array, "images landmarks 2"]
    known: Bool[Array, "images landmarks"] | None
    counted: Bool[Array, " images"]
    mean_shape: Shape
    extent: Float[Array, ""]
    framing: Framing = jax.tree.static()
    channels: Channels = jax.tree.static()


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Population:
    """Which rows count. Rows meet only in these reductions, so they can be spread over devices."""

    counted: Bool[Array, " rows"]
    axis_name: str | None = jax.tree.static(default=None)

    def total(self, partial_sums: Array) -> Array:
        """Add up over devices."""
        return (
            partial_sums if self.axis_name is None else jax.lax.psum(partial_sums, self.axis_name)
        )

    def largest(self, values: Float[Array, "... rows"]) -> Array:
        """The largest of nonnegative values."""
        local = jnp.where(jnp.broadcast_to(self.counted, values.shape), values, 0).max(axis=-1)
        return local if self.axis_name is None else jax.lax.pmax(local, self.axis_name)

    @property
    def size(self) -> Array:
        return self.total(self.counted.sum(dtype=jnp.float32))

    def only(self, rows: Float[Array, "rows columns"]) -> Array:
        """Zero the rows that do not count."""
        return jnp.where(self.counted[:, None], rows, 0)

    def mean(self, rows: Float[Array, "rows columns"]) -> Float[Array, " columns"]:
        return self.total(self.only(rows).sum(axis=0)) / self.size

    def mean_product(self, a: Float[Array, "rows m"], b: Float[Array, "rows n"]) -> Array:
        """The mean outer product. One of the two must be zero in the rows that do not count."""
        return self.total(a.T @ b) / self.size
