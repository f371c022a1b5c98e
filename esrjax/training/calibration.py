"""Learning the confidence head from fits whose errors are known."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from compress import DenseTable
from esrjax._base.compilation import in_chunks, over_crops
from esrjax.cascade.confidence import ConfidenceHead, clues
from esrjax.cascade.model import Model
from esrjax.cascade.prediction import look_at, run_stages
from esrjax.data.textures import textures
from esrjax.geometry.metrics import usual_errors
from esrjax.geometry.schemes import face_scheme
from esrjax.learning.verdict import LOST, Verdict, distances, object_size
from esrjax.training.preparation import Examples
from esrjax.training.splitting import Split

_MOST_FITS = 2500
_PENALTY = 1.0  # For each fit.
_STEP_GAIN = 10.0  # The few step sizes say more than any probe, and are penalised less.
_LEAST_SCATTER = 0.25


def fit_confidence(
    model: Model, split: Split, verdict: Verdict | None, rng: np.random.Generator
) -> ConfidenceHead:
    """A confidence head for a model's stages.

    Two ridge regressions tell found objects from lost ones, and predict the log error of the
    found. The second is scaled on held-out fits to the odds of an error that is both under twice
    their median and good by the absolute standard of validation's `verdict`.
    """
    held_out, decoys = split.held_out, split.decoys
    training = split.training[rng.permutation(len(split.training))[:_MOST_FITS]]
    blanks = textures(len(decoys) // 4, model.framing, rng)
    nowhere = np.full((len(blanks), model.landmarks, 2), np.nan, np.float32)
    examples = held_out + training + decoys + Examples(blanks, nowhere)
    shapes, values, leaves = in_chunks(
        partial(_observer(), model), examples.crops.__getitem__, examples.crops.shape
    )
    mean, size = np.asarray(model.mean_shape), object_size(training.truth, model.framing)
    errors = distances(shapes, examples.truth) / size
    reference = np.arange(len(held_out) or len(training))
    found = errors < max(LOST, 2 * np.median(errors[reference]))
    # Closeness is in the measure that `evaluate` uses, which is stricter on a turned face.
    scheme = face_scheme(model.mean_shape)
    usual = usual_errors(shapes, examples.truth, scheme)
    found &= np.isfinite(usual)
    log_errors = np.log(np.where(found, usual, 100) + 0.01)

    learns = np.arange(len(examples)) >= len(held_out)
    targets = np.stack([found, log_errors], axis=1).astype(np.float32)
    counted = np.stack([learns, learns & found], axis=1)
    head, scores = jax.device_get(
        _regress(
            values,
            leaves,
            targets,
            counted,
            model.stage_count,
            2**model.depth,
        )
    )
    presence, predicted = scores.T

    boundary = np.clip(np.median(presence[reference]), 0.2, 1) / 2
    scatter = max(
        _LEAST_SCATTER, float(np.std((predicted - log_errors)[reference][found[reference]]))
    )
    verdict = verdict or Verdict.of(shapes[reference], examples.truth[reference], mean, size)
    # 1.7 makes a logistic curve match the normal distribution's.
    gain = np.array([8 / boundary, -1.7 / scatter], np.float32)
    good = np.median(predicted[reference]) + np.log(min(verdict.headroom, 2))
    bias = (head.bias - np.array([boundary, good], np.float32)) * gain
    if verdict.failed:  # No fit of such a model is to be trusted above another.
        gain[1], bias[1] = 0, 1.7 / _LEAST_SCATTER * np.log(verdict.headroom)
    return ConfidenceHead(head.weights * gain[:, None], DenseTable(head.leaves.values * gain), bias)


@cache
def _observer() -> Any:
    def observe(model: Model, pixels: Array) -> tuple[Array, Array, Array]:
        shape, evidence = run_stages(model, look_at(model, pixels), model.mean_shape)
        return shape, *clues(evidence)

    return over_crops(observe)


@partial(jax.jit, static_argnums=(4, 5))
@jax.default_matmul_precision("highest")
def _regress(
    values: Float[Array, "fits clues"],
    leaves: Int[Array, "fits ferns"],
    targets: Float[Array, "fits 2"],
    counted: Array,
    stages: int,
    leaf_count: int,
) -> tuple[ConfidenceHead, Float[Array, "fits 2"]]:
    """Ridge regression on standardised clues and one-hot leaves, by conjugate gradients."""
    mean = values.mean(axis=0)
    gain = (1 / (values.std(axis=0) + 1)).at[-stages:].multiply(_STEP_GAIN)
    level = jnp.sum(targets * counted, axis=0) / jnp.maximum(counted.sum(axis=0), 1)

    def head(parameters: tuple[Array, Array, Array]) -> ConfidenceHead:
        weights, table, bias = parameters
        weights = weights * gain[None]
        return ConfidenceHead(weights, DenseTable(table), 10 * bias - weights @ mean)

    def gathered(table: Array) -> Array:
        return jax.vmap(DenseTable(table).sum_rows)(leaves)

    def masked(table: Array) -> Array:
        reached = jax.nn.one_hot(leaves, leaf_count, dtype=table.dtype)
        return jnp.sum(reached[..., None] * table[None], axis=(1, 2))

    def scores(parameters: tuple[Array, Array, Array]) -> Array:
        fitted = head(parameters)
        # A gather's transpose is a scatter, whose order of adding varies on an accelerator.
        of_leaves = jax.lax.platform_dependent(fitted.leaves.values, cpu=gathered, default=masked)
        return values @ fitted.weights.T + of_leaves + fitted.bias[None]

    shapes = (2, values.shape[1]), (leaves.shape[1], leaf_count, 2), (2,)
    _, pull_back = jax.vjp(scores, tuple(jnp.zeros(shape, jnp.float32) for shape in shapes))

    def normal_matrix(parameters: Any) -> Any:
        (fitted,) = pull_back(scores(parameters) * counted)
        return jax.tree.map(lambda fit, own: fit + _PENALTY * len(values) * own, fitted, parameters)

    (wanted,) = pull_back((targets - level[None]) * counted)
    solution, _ = jax.scipy.sparse.linalg.cg(normal_matrix, wanted, tol=1e-4, maxiter=100)
    learnt = head(solution)
    return replace(learnt, bias=learnt.bias + level), scores(solution) + level[None]
