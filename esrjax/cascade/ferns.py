"""Ferns (section 2.3 of the paper): a few comparisons whose answers number a leaf."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Float16, Int, UInt16

from compress import take


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Ferns:
    """Comparison `d` asks whether probe `pairs[0, d]` exceeds `pairs[1, d]` by `threshold[d]`."""

    pairs: UInt16[Array, "2 depth *ferns"]
    threshold: Float16[Array, "depth *ferns"]

    def leaves(self, values: Float[Array, "probes *samples"]) -> Int[Array, "..."]:
        """The leaf reached: by many ferns for one sample, or by one fern for many samples."""
        leaf = jnp.int32(0)
        for bit, (first, second, threshold) in enumerate(zip(*self.pairs, self.threshold)):
            above = take(values, first) - take(values, second) > threshold.astype(jnp.float32)
            leaf = leaf + above.astype(jnp.int32) * 2**bit
        return leaf
