"""Sums over the samples that count, on however many devices they lie."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray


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

    def own_key(self, key: PRNGKeyArray) -> PRNGKeyArray:
        """A key that differs from device to device."""
        return jax.random.fold_in(key, jax.lax.axis_index(self.axis_name) if self.axis_name else 0)

    @property
    def ranks(self) -> Int[Array, " rows"]:
        """Each row's place in `order`."""
        before = jnp.cumsum(self.counted, dtype=jnp.int32)
        rows = jnp.arange(len(before), dtype=jnp.int32)
        return jnp.where(self.counted, before - 1, before[-1] + rows - before)

    @property
    def order(self) -> Int[Array, " rows"]:
        """This device's rows, with those that count first. A GPU is slow to compile a sort."""
        rows = jnp.arange(len(self.counted), dtype=jnp.int32)
        return rows.at[self.ranks].set(rows, unique_indices=True, mode="promise_in_bounds")
