"""Ferns (section 2.3 of the paper): a few comparisons whose answers number a leaf."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Float16, Int, UInt16

from compress import mix, take


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Ferns:
    """Comparison `d` asks whether probe `pairs[0, d]` exceeds `pairs[1, d]` by `threshold[d]`."""

    pairs: UInt16[Array, "2 depth *ferns"]
    threshold: Float16[Array, "depth *ferns"]

    def leaves(self, values: Float[Array, "probes *samples"]) -> Int[Array, "..."]:
        """The leaf reached: by many ferns for one sample, or by one fern for many samples."""
        differences = take(values, self.pairs[0]) - take(values, self.pairs[1])
        threshold = self.threshold.reshape(len(differences), -1).astype(jnp.float32)
        bits = jnp.array([2.0**bit for bit in range(len(differences))], jnp.float32)
        return mix(bits, differences > threshold).astype(jnp.int32)
