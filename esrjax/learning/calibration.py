"""Learning the confidence head from fits whose errors are known."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from compress import DenseTable
from esrjax._base.arrays import median_where
from esrjax.cascade.confidence import ConfidenceHead
from esrjax.cascade.model import Model
from esrjax.learning.fits import Fits
from esrjax.learning.population import Population
from esrjax.learning.verdict import LOST, Verdict

# The weights on the inputs, a table for the leaves, and the bias, for both scores.
Parameters = tuple[Array, Array, Array]

_MOST_TRAINING_FITS = 2000  # More would outweigh the decoys.
_PENALTY = 1.0  # For each fit.
_STEP_GAIN = 10.0  # The few step sizes say more than any probe, and are penalised less.
_LEAST_SCATTER = 0.25
_FAILED_ODDS = -2.0  # The log odds of a good fit, for a model that has only just failed.
_LOGISTIC_GAIN = 1.7  # This makes a logistic curve match the normal distribution's.


@jax.default_matmul_precision("highest")
def confidence_head(model: Model, fits: Fits, verdict: Verdict) -> ConfidenceHead:
    """A confidence head for a model's stages.

    Two ridge regressions tell found objects from lost ones, and predict the log error of the
    found. The second is scaled on held-out fits to the odds of an error that is both under twice
    their median and good by the absolute standard of the `verdict`.
    """
    last, reference, errors = model.stage(-1), fits.reference, fits.errors[:, -1]
    inputs = jnp.concatenate([fits.features, fits.step_sizes], axis=1)
    leaves = jax.vmap(last.ferns.leaves)(fits.features)
    # Closeness is in the measure that `evaluate` uses, which is stricter on a turned face.
    found = errors < jnp.maximum(LOST, 2 * median_where(errors, reference))
    found &= jnp.isfinite(fits.usual_errors)
    log_errors = jnp.log(jnp.where(found, fits.usual_errors, 100) + 0.01)

    apart = -(-fits.trained.sum() // _MOST_TRAINING_FITS)
    teaching = fits.decoy | (fits.trained & (jnp.arange(len(errors)) % apart == 0))
    targets = jnp.stack([found, log_errors], axis=1)
    counted = jnp.stack([teaching, teaching & found], axis=1)
    (weights, table, bias), scores = _regress(
        inputs, leaves, targets, counted, model.stage_count, 2**model.depth
    )
    presence, predicted = jax.vmap(median_where, (1, None))(scores, reference)
    boundary = jnp.clip(presence, 0.2, 1) / 2
    scatter = jnp.fmax(jnp.std(scores[:, 1] - log_errors, where=reference & found), _LEAST_SCATTER)
    margin = jnp.log(jnp.minimum(verdict.headroom, 2)).astype(jnp.float32)
    gain = jnp.stack([8 / boundary, -_LOGISTIC_GAIN / scatter])
    bias = (bias - jnp.stack([boundary, predicted + margin])) * gain
    # No fit of a failed model is to be trusted above another.
    gain = jnp.where(verdict.failed, gain.at[1].set(0), gain)
    distrust = _LOGISTIC_GAIN / _LEAST_SCATTER * margin + _FAILED_ODDS
    bias = jnp.where(verdict.failed, bias.at[1].set(distrust), bias)
    excess = Population(reference).mean(jnp.log(fits.errors + 1e-6))
    return ConfidenceHead(
        weights * gain[:, None],
        DenseTable(table * gain[None, None]),
        bias,
        last.probes,
        last.ferns,
        Population(reference).mean(fits.step_sizes),
        _LOGISTIC_GAIN / scatter * (margin + excess[-1] - excess),
    )


def _regress(
    inputs: Float[Array, "fits inputs"],
    leaves: Int[Array, "fits ferns"],
    targets: Float[Array, "fits 2"],
    counted: Bool[Array, "fits 2"],
    stages: int,
    leaf_count: int,
) -> tuple[Parameters, Float[Array, "fits 2"]]:
    """Ridge regression on standardised inputs and one-hot leaves, by conjugate gradients."""
    population = Population(counted[:, 0])
    mean = population.mean(inputs)
    deviation = jnp.sqrt(population.mean((inputs - mean[None]) ** 2))
    gain = (1 / (deviation + 1)).at[-stages:].multiply(_STEP_GAIN)
    level = jnp.sum(targets * counted, axis=0) / jnp.maximum(counted.sum(0, jnp.float32), 1)

    def unscaled(parameters: Parameters) -> Parameters:
        weights, table, bias = parameters
        return weights * gain[None], table, 10 * bias - weights @ (gain * mean)

    def gathered(table: Array) -> Array:
        return jax.vmap(DenseTable(table).sum_rows)(leaves)

    def masked(table: Array) -> Array:
        reached = jax.nn.one_hot(leaves, leaf_count, dtype=table.dtype)
        return jnp.sum(reached[..., None] * table[None], axis=(1, 2))

    def scores(parameters: Parameters) -> Array:
        weights, table, bias = unscaled(parameters)
        # A gather's transpose is a scatter, whose order of adding varies on an accelerator.
        of_leaves = jax.lax.platform_dependent(table, cpu=gathered, default=masked)
        return inputs @ weights.T + of_leaves + bias[None]

    shapes = (2, inputs.shape[1]), (leaves.shape[1], leaf_count, 2), (2,)
    _, pull_back = jax.vjp(scores, tuple(jnp.zeros(shape, jnp.float32) for shape in shapes))

    def normal_matrix(parameters: Parameters) -> Parameters:
        (fitted,) = pull_back(scores(parameters) * counted)
        penalty = _PENALTY * population.size
        return jax.tree.map(lambda fit, own: fit + penalty * own, fitted, parameters)

    (wanted,) = pull_back((targets - level[None]) * counted)
    solution, _ = jax.scipy.sparse.linalg.cg(normal_matrix, wanted, tol=1e-4, maxiter=100)
    weights, table, bias = unscaled(solution)
    return (weights, table, bias + level), scores(solution) + level[None]
