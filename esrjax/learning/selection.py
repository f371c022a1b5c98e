"""Correlation-based feature selection (sections 2.5 and 2.6 of the paper)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from compress import first_largest, take


def difference_deviations(
    covariance: Float[Array, "probes probes"],
) -> Float[Array, "probes probes"]:
    """The standard deviation of the difference of every two probes (equation 11)."""
    variance = jnp.diag(covariance)
    return jnp.sqrt(jnp.maximum(variance[:, None] + variance[None] - 2 * covariance, 0))


def reciprocal(deviations: Array) -> Array:
    """`1 / deviation`, and zero for a feature that is constant but for rounding."""
    return jnp.where(deviations > 0.1, 1 / jnp.maximum(deviations, 0.1), 0)


def best_pair(
    with_target: Float[Array, " probes"],
    preference: Float[Array, " probes"],
    *,
    pair_gains: Float[Array, "probes probes"],
    probe_gains: Float[Array, " probes"],
    shortlist: int | None,
) -> Int[Array, " 2"]:
    """The two probes whose difference correlates best with a target (equation 10).

    `with_target` is each probe's covariance with it, and the gains are reciprocal deviations.
    With a `shortlist`, the first probe is one of those that correlate best on their own.
    """
    firsts = jnp.arange(len(with_target))
    if shortlist is not None and shortlist < len(firsts):
        _, firsts = jax.lax.top_k(with_target * probe_gains * preference, shortlist)

    def correlations(first: Array) -> Array:
        difference = take(with_target, first) - with_target
        return difference * take(pair_gains, first) * preference * take(preference, first)

    first = firsts[first_largest(jax.vmap(correlations)(firsts).max(axis=1))]
    return jnp.stack([first, first_largest(correlations(first))])
