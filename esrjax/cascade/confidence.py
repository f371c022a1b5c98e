"""Confidence, read from what the cascade has seen anyway."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from compress import DenseTable, mix
from esrjax.cascade.stage import Evidence


def clues(evidence: Evidence) -> tuple[Float[Array, " clues"], Int[Array, " ferns"]]:
    """From the stacked evidence of all stages: the last one's features, the size of every step
    (a fit that is still moving has not settled), and the last one's leaves.
    """
    step_sizes = jnp.log(jnp.sum(evidence.step**2, axis=1) + 1e-9)
    return jnp.concatenate([evidence.features[-1], step_sizes]), evidence.leaves[-1]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ConfidenceHead:
    """Two logistic scores: that the object is there, and that the fit is close if it is."""

    weights: Float[Array, "2 clues"]
    leaves: DenseTable
    bias: Float[Array, " 2"]

    def scores(self, values: Float[Array, " clues"], leaves: Int[Array, " ferns"]) -> Array:
        return mix(values, self.weights.T) + self.leaves.sum_rows(leaves) + self.bias

    def __call__(self, evidence: Evidence) -> Float[Array, ""]:
        present, close = jax.nn.sigmoid(self.scores(*clues(evidence)))
        return present * close
