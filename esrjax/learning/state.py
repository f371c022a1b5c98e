"""The state of a cascade that is being learnt."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from esrjax.cascade.model import Model
from esrjax.cascade.prediction import median
from esrjax.cascade.stage import Stage
from esrjax.features.channels import Channels
from esrjax.geometry.framing import Framing
from esrjax.geometry.similarity import Shape
from esrjax.learning.config import Config
from esrjax.learning.selection import Selection

Shapes = Float[Array, "images starts landmarks 2"]

LEAST_EXTENT = 0.5  # A few close points borrow a size from their box.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class State:
    """What `init` makes and `update` advances. Its arrays keep their shapes, so it fits in `scan`.

    Attributes:
        shapes: Where each start of each example has got to, in box units. One start of one image
            is a *sample*.
        mean_shape: The mean of the training shapes.
        starts: Representative shapes, for prediction from several starts.
        stages: Room for all stages. Those still to come are zero.
        done: The number of stages learnt.
        first_progress: Where in the schedule the first stage lies, from 0 to 1.
        key: Each stage's key is this with the stage's number folded in.
        channels: The feature extractor, which is static.
        select: The rule that chooses pairs of probes, which is static.
    """

    shapes: Shapes
    mean_shape: Shape
    starts: Float[Array, "starts landmarks 2"]
    stages: Stage
    done: Int[Array, ""]
    first_progress: Float[Array, ""]
    key: PRNGKeyArray
    channels: Channels = jax.tree.static()
    select: Selection = jax.tree.static()

    @property
    def extent(self) -> Float[Array, ""]:
        """The object's size in box units."""
        return jnp.maximum(jnp.ptp(self.mean_shape, axis=0).max(), LEAST_EXTENT)

    def progress(self, config: Config) -> Float[Array, ""]:
        """Of the next stage, up to 1 at the last. It sets the reach, the blur and the mixing."""
        share = self.done.astype(jnp.float32) / max(config.stages - 1, 1)
        return self.first_progress + (1 - self.first_progress) * share

    def stage_key(self, purpose: int) -> PRNGKeyArray:
        return jax.random.fold_in(jax.random.fold_in(self.key, self.done), purpose)

    def fits(self, config: Config) -> Float[Array, "images landmarks 2"]:
        """Each image's result so far. For one that is held out, it is what prediction gives."""
        return median(self.shapes[:, : config.test_starts].swapaxes(0, 1))

    def as_model(self, framing: Framing, config: Config) -> Model:
        """A model that has no heads yet."""
        arrays = self.mean_shape, self.starts, self.stages
        return Model(*arrays, None, framing, self.channels, config.test_starts)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"State(done={self.done}, shapes={jnp.shape(self.shapes)})"
