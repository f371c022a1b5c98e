"""Confidence, read from what the cascade has seen anyway."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from compress import DenseTable, mix
from esrjax.cascade.ferns import Ferns
from esrjax.cascade.stage import Response, observe
from esrjax.features.probes import FeatureMap, Probes
from esrjax.geometry.similarity import Shape


def step_sizes(responses: Response) -> Float[Array, " stages"]:
    """On a log scale. A fit that is still moving has not settled."""
    return jnp.log(jnp.sum(responses.step**2, axis=1) + 1e-9)


def head_inputs(responses: Response) -> tuple[Float[Array, " inputs"], Int[Array, " ferns"]]:
    """The last stage's features followed by every step's size, and the last stage's leaves."""
    return jnp.concatenate([responses.features[-1], step_sizes(responses)]), responses.leaves[-1]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ConfidenceHead:
    """Two logistic scores: that the object is there, and that the fit is close if it is.

    It keeps the `probes` and `ferns` of the last stage that it was fitted to, and each stage's
    `usual_steps`. With those it can still judge a cascade that has been cut short.
    """

    weights: Float[Array, "2 inputs"]
    leaves: DenseTable
    bias: Float[Array, " 2"]
    probes: Probes
    ferns: Ferns
    usual_steps: Float[Array, " stages"]

    def scores(
        self, image: FeatureMap, shape: Shape, mean_shape: Shape, responses: Response
    ) -> Float[Array, " 2"]:
        """Of the `shape` that the stages with these stacked `responses` have reached."""
        inputs, leaves = head_inputs(responses)
        if len(responses.step) != len(self.usual_steps):
            features, _ = observe(self.probes, image, shape, mean_shape)
            taken = step_sizes(responses)[: len(self.usual_steps)]
            # The steps that were not taken would have shrunk as they usually do.
            to_come = taken[-1] + self.usual_steps[len(taken) :] - self.usual_steps[len(taken) - 1]
            inputs, leaves = (
                jnp.concatenate([features, taken, to_come]),
                self.ferns.leaves(features),
            )
        return mix(inputs, self.weights.T) + self.leaves.sum_rows(leaves) + self.bias
