"""Each landmark's expected error, read from what the cascade has seen anyway."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from compress import mix
from esrjax.cascade.linear import Linear

MOTIONS = 3
LARGEST_ERROR = 0.5  # In box units. A point that is further off is simply lost.

_STILL = 1e-6  # A squared step that is as good as none.


def late_motions(steps: Float[Array, "stages coordinates"]) -> Float[Array, "3 landmarks"]:
    """The log of how far each landmark moved: in the last step, the one before, and the last half.

    A point that is still moving has not settled.
    """
    late = jnp.stack([steps[-1], steps[-2:][0], steps[len(steps) // 2 :].sum(axis=0)])
    return jnp.log(late[:, ::2] ** 2 + late[:, 1::2] ** 2 + _STILL)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class UncertaintyHead:
    """Gives the log of each error as a sum: of rectified `units` that read the last stage's
    features, of the landmark's own motions, of the mean motions, and of its `bias`.

    It also keeps each landmark's `usual` error on photos that the model did not learn from.
    """

    units: Linear
    own: Float[Array, " 3"]
    shared: Float[Array, " 3"]
    bias: Float[Array, " landmarks"]
    usual: Float[Array, " landmarks"]

    def __call__(
        self, features: Float[Array, " features"], motions: Float[Array, "3 landmarks"]
    ) -> Float[Array, " landmarks"]:
        """In box units."""
        moved = mix(self.own, motions) + jnp.sum(self.shared * motions.mean(axis=1))
        return jnp.minimum(jnp.exp(self.units(features) + moved + self.bias), LARGEST_ERROR)
