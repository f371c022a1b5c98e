"""Filling in for landmarks that were not labelled."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from compress import principal_axes
from esrjax.learning.population import Population

_NOISE = 0.3  # Of a coordinate's variance. Less would trust a covariance estimated from gaps.
_ROUNDS = 16


def fill_gaps(
    vectors: Float[Array, "rows landmarks 2"],
    known: Bool[Array, "rows landmarks"],
    population: Population,
) -> Float[Array, "rows landmarks 2"]:
    """Replace the unknown entries of zero-mean vectors by what the known ones predict.

    This is the conditional mean of a Gaussian, reached by smoothing and restoring the known.
    """
    seen = jnp.repeat(known, 2, axis=1)
    rows = jnp.where(seen, vectors.reshape(seen.shape), 0)
    weights = seen.astype(jnp.float32)
    pairs = population.mean_product(population.only(weights), weights)
    moments = population.mean_product(population.only(rows), rows) / jnp.maximum(pairs, 1e-9)
    axes, energies = principal_axes(moments)
    smoother = axes.T @ (axes * (energies / (energies + _NOISE * energies.mean() + 1e-20))[:, None])
    filled = jax.lax.fori_loop(0, _ROUNDS, lambda _, x: jnp.where(seen, rows, x @ smoother), rows)
    return filled.reshape(vectors.shape)
