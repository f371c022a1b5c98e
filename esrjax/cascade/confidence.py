"""Confidence, read from what the cascade has seen anyway."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from compress import DenseTable, weigh
from esrjax.cascade.ferns import Ferns
from esrjax.cascade.stage import Response, observe
from esrjax.features.probes import FeatureMap, Probes
from esrjax.geometry.similarity import Shape


def step_sizes(responses: Response) -> Float[Array, " stages"]:
    """On a log scale. A fit that is still moving has not settled."""
    return jnp.log(jnp.sum(responses.step**2, axis=1) + 1e-9)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ConfidenceHead:
    """Two logistic scores: that the object is there, and that the fit is close if it is.

    It can still judge a cascade that has been cut short. For that it keeps the `probes` and `ferns`
    of the last stage that it was fitted to, each stage's `usual_steps`, and its `ceilings`: the
    log odds that a fit which stops after each stage is close.
    """

    weights: Float[Array, "2 inputs"]
    leaves: DenseTable
    bias: Float[Array, " 2"]
    probes: Probes
    ferns: Ferns
    usual_steps: Float[Array, " stages"]
    ceilings: Float[Array, " stages"]

    def features(
        self, image: FeatureMap, shape: Shape, mean_shape: Shape, responses: Response
    ) -> Float[Array, " features"]:
        """What the last stage saw, or would see of the `shape` that fewer stages have reached."""
        if len(responses.step) == len(self.usual_steps):
            return responses.features[-1]
        return observe(self.probes, image, shape, mean_shape)[0]

    def scores(
        self, features: Float[Array, " features"], responses: Response
    ) -> Float[Array, " 2"]:
        """Of a fit with these `features`, and these stacked `responses` of its stages."""
        taken = step_sizes(responses)[: len(self.usual_steps)]
        if len(responses.step) == len(self.usual_steps):
            return self._weighed(jnp.concatenate([features, taken]), responses.leaves[-1])
        last = len(taken) - 1
        # The steps that were not taken would have shrunk as they usually do.
        to_come = taken[last] + self.usual_steps[last + 1 :] - self.usual_steps[last]
        inputs = jnp.concatenate([features, taken, to_come])
        present, close = self._weighed(inputs, self.ferns.leaves(features))
        return jnp.stack([present, -jnp.logaddexp(-close, -self.ceilings[last])])

    def _weighed(self, inputs: Array, leaves: Array) -> Float[Array, " 2"]:
        return weigh(inputs, self.weights) + self.leaves.sum_rows(leaves) + self.bias
