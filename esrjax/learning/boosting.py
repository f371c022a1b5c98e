"""The inner level of boosting (section 2.7 of the paper): ferns fitted one after another."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from compress import take, to_half
from esrjax.cascade.ferns import Ferns
from esrjax.learning.config import Config
from esrjax.learning.population import Population
from esrjax.learning.selection import Pair, PerProbe

# Takes one fern's leaves, and returns their codes and the leaves that those stand for.
Coder = Callable[[Float[Array, "leaves rank"]], tuple[Any, Float[Array, "leaves rank"]]]
_FAR_WEIGHT = 0.45  # What a fern keeps of the probes and landmarks outside its focus.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Draws:
    """All that is random about each fern."""

    projections: Float[Array, "ferns depth coordinates"]
    thresholds: Float[Array, "ferns depth"]  # Between -1 and 1.
    probe_weights: Float[Array, "ferns probes"]
    coordinate_weights: Float[Array, "ferns coordinates"]


def draw_ferns(
    landmarks: Float[Array, "landmarks 2"],
    probes: Float[Array, "probes 2"],
    config: Config,
    *,
    key: PRNGKeyArray,
) -> Draws:
    """Give each fern its projections, thresholds and focus. Places are in object sizes."""
    projection_key, uniform_key = jax.random.split(key)
    size = (config.ferns_per_stage, config.depth)
    uniform = jax.random.uniform(uniform_key, (size[0], size[1] + 1), jnp.float32)
    centres = take(landmarks, uniform[:, 0] * len(landmarks))

    def nearness(places: Array) -> Array:
        squared = jnp.sum((centres[:, None] - places[None]) ** 2, axis=2)
        return jnp.exp(-squared * config.focus**2 / 2)

    def weights(near: Array) -> Array:
        return _FAR_WEIGHT + (1 - _FAR_WEIGHT) * jnp.sqrt(near)

    near = jnp.repeat(nearness(landmarks), 2, axis=1)
    normal = jax.random.normal(projection_key, (*size, landmarks.size), jnp.float32)
    return Draws(
        normal * near[:, None], 2 * uniform[:, 1:] - 1, weights(nearness(probes)), weights(near)
    )


def fit_leaves(
    leaves: Int[Array, " samples"],
    residuals: Float[Array, "samples rank"],
    population: Population,
    config: Config,
) -> Float[Array, "leaves rank"]:
    """Each leaf's shrunken mean residual (equation 7)."""
    count = 2**config.depth
    bins = jnp.where(population.counted, leaves, count)

    def scatter(values: Array) -> Array:
        return jax.ops.segment_sum(values, bins, count + 1, mode="promise_in_bounds")[:count]

    def one_hot(values: Array) -> Array:
        return jax.nn.one_hot(bins, count, dtype=values.dtype, axis=0) @ values

    def sums(values: Array) -> Array:
        # On an accelerator, thousands of threads would queue to add to a few bins.
        return jax.lax.platform_dependent(values, cpu=scatter, default=one_hot)

    totals = population.total(sums(residuals))
    sizes = population.total(sums(jnp.ones(len(bins), jnp.float32)))
    return config.learning_rate * totals / jnp.maximum(sizes + config.shrinkage, 1)[:, None]


def _covariances(
    values: Float[Array, "probes samples"],
    residuals: Float[Array, "samples rank"],
    projections: Float[Array, "rank targets"],
    population: Population,
) -> Float[Array, "probes targets"]:
    """Of each probe with each projection of the residuals, in the cheaper order of products."""

    def with_probes(columns: Array) -> Array:
        centred = population.only(columns - population.mean(columns)[None])
        return population.total(values @ jax.lax.optimization_barrier(centred))

    rank, targets = projections.shape
    if targets < rank:
        return with_probes(residuals @ projections)
    return with_probes(residuals) @ projections


def boost(
    values: Float[Array, "probes samples"],
    targets: Float[Array, "samples rank"],
    basis: Float[Array, "rank coordinates"],
    draws: Draws,
    choose: Callable[[PerProbe, PerProbe], Pair],
    population: Population,
    config: Config,
    code: Coder,
) -> tuple[Ferns, Any, Float[Array, "samples rank"]]:
    """Fit a stage's ferns. Returns them, their leaves' stacked codes and what is left to explain.

    A fern's leaves are coded before the next is fitted, so that it corrects the coding error.
    """

    def thresholds(pairs: Array, uniform: Array) -> Array:
        first, second = pairs
        reach = population.largest(jnp.abs(take(values, first) - take(values, second)))
        return config.threshold_width * uniform * reach

    def fit_fern(residuals: Array, chosen: tuple[Array, Draws]) -> tuple[Array, tuple[Ferns, Any]]:
        pairs, drawn = chosen
        fern = Ferns(pairs.astype(jnp.uint16), to_half(thresholds(pairs, drawn.thresholds)))
        reached = fern.leaves(values)
        leaves = fit_leaves(reached, residuals, population, config)
        codes, leaves = code((leaves @ basis * drawn.coordinate_weights[None]) @ basis.T)
        return residuals - take(leaves, reached), (fern, codes)

    def fit_block(residuals: Array, drawn: Draws) -> tuple[Array, tuple[Ferns, Any]]:
        ferns, depth, _ = drawn.projections.shape
        projections = basis @ drawn.projections.reshape(ferns * depth, -1).T
        with_targets = _covariances(values, residuals, projections, population)
        preferences = jnp.repeat(drawn.probe_weights, depth, axis=0)
        pairs = jax.vmap(choose)(with_targets.T, preferences).reshape(ferns, depth, 2)
        return jax.lax.scan(fit_fern, residuals, (pairs.swapaxes(1, 2), drawn))

    blocks = jax.tree.map(lambda x: x.reshape(-1, config.ferns_per_block, *x.shape[1:]), draws)
    residuals, fitted = jax.lax.scan(fit_block, targets, blocks)
    ferns, codes = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), fitted)
    return jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), ferns), codes, residuals
