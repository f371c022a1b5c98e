"""A cascade's results on examples whose truth is known, which its heads are learnt from."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from esrjax._base.compilation import map_crops
from esrjax.cascade.confidence import step_sizes
from esrjax.cascade.model import Model
from esrjax.cascade.stage import Stage
from esrjax.cascade.uncertainty import late_motions
from esrjax.features.probes import FeatureMap
from esrjax.geometry.metrics import usual_errors
from esrjax.learning.examples import Examples
from esrjax.learning.population import Population
from esrjax.learning.verdict import distances, object_size

_MOST_TRAINING_FITS = 12_000
_MOST_HELD_OUT_FITS = 500


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Fits:
    """One row for each fit. A row with none of the four roles is padding.

    Attributes:
        features: What the last stage saw.
        step_sizes: The log of each stage's squared step.
        motions: The `late_motions` of each landmark.
        misses: Each landmark's distance from the truth in box units, or NaN.
        errors: Their mean after each stage, in object sizes.
        usual_errors: The last error, in the measure that `evaluate` uses.
        held: The fits of records that the cascade has not learnt from.
        unseen: Those of such records' varied copies, which only cross-validation has.
        trained: Those of images that it has learnt from.
        decoy: Those of crops that miss the object.
    """

    features: Float[Array, "fits features"]
    step_sizes: Float[Array, "fits stages"]
    motions: Float[Array, "fits 3 landmarks"]
    misses: Float[Array, "fits landmarks"]
    errors: Float[Array, "fits stages"]
    usual_errors: Float[Array, " fits"]
    held: Bool[Array, " fits"]
    unseen: Bool[Array, " fits"]
    trained: Bool[Array, " fits"]
    decoy: Bool[Array, " fits"]

    @property
    def reference(self) -> Bool[Array, " fits"]:
        """The fits that are most like those of new images."""
        return jnp.where(self.held.any(), self.held, self.trained)


@jax.default_matmul_precision("highest")
def fit_examples(model: Model, examples: Examples) -> Fits:
    """Run a model that has no heads yet on a sample of the examples, and on their decoys."""
    crops, truth, held, trained, decoy = _chosen(examples)

    def observe(pixels: Array, truth: Array) -> tuple[Array, ...]:
        image = FeatureMap.of(pixels, model.framing, model.channels)

        def run(shape: Array, stage: Stage) -> tuple[Array, Any]:
            shape, response = stage(image, shape, model.mean_shape)
            return shape, (shape, response)

        shape, (path, responses) = jax.lax.scan(run, model.mean_shape, model.stages)
        seen = responses.features[-1], step_sizes(responses), late_motions(responses.step)
        return shape, distances(path, truth[None]), *seen

    shapes, errors, features, sizes, motions = map_crops(observe, crops, truth)
    return Fits(
        features,
        sizes,
        motions,
        misses=jnp.linalg.norm(shapes - truth, axis=2),
        errors=errors / object_size(examples),
        usual_errors=usual_errors(shapes, truth, examples.scheme),
        held=held,
        unseen=jnp.zeros_like(held),
        trained=trained,
        decoy=decoy,
    )


def _chosen(examples: Examples) -> tuple[Array, ...]:
    """Some crops and their truth, and which of them are held out, trained on, and decoys."""

    def spread_over(mask: Bool[Array, " images"], count: int) -> tuple[Array, Array]:
        places, available = jnp.arange(count), mask.sum()
        ranks = places * jnp.maximum(available, count) // count
        return Population(mask).order[ranks], places < available

    images, decoys = len(examples.crops), examples.decoys
    held_rows, held = spread_over(examples.held_out, min(images // 2 + 1, _MOST_HELD_OUT_FITS))
    trained_rows, trained = spread_over(examples.training, min(images, _MOST_TRAINING_FITS))
    rows = jnp.concatenate([held_rows, trained_rows])
    kinds = jnp.concatenate([1 * held, 2 * trained, jnp.full(len(decoys), 3)])
    return (
        jnp.concatenate([examples.crops[rows], decoys.crops]),
        jnp.concatenate([examples.truth[rows], decoys.truth]),
        *(kinds == kind for kind in (1, 2, 3)),
    )
