"""Correlation-based feature selection (sections 2.5 and 2.6 of the paper)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from compress import first_largest, take

PerProbe = Float[Array, " probes"]
Pair = Int[Array, " 2"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Candidates:
    """What a stage knows of its probes, which it works out once for all its ferns.

    Attributes:
        covariance: Of the probes' values over all samples.
        probe_gains: One over each probe's standard deviation.
        pair_gains: The same for the difference of every two (equation 11).
    """

    covariance: Float[Array, "probes probes"]
    probe_gains: PerProbe
    pair_gains: Float[Array, "probes probes"]

    @classmethod
    def of(cls, covariance: Float[Array, "probes probes"]) -> Self:
        variance = jnp.diag(covariance)
        of_pairs = variance[:, None] + variance[None] - 2 * covariance
        return cls(covariance, _gain(variance), _gain(of_pairs))


def _gain(variance: Array) -> Array:
    """Zero for a feature that is constant but for rounding."""
    deviation = jnp.sqrt(jnp.maximum(variance, 0))
    return jnp.where(deviation > 0.1, 1 / jnp.maximum(deviation, 0.1), 0)


# A rule takes the candidates, each probe's covariance with a random projection of the residuals,
# and the fern's preference for each probe, from 0 to 1. It returns the two probes to compare.
Selection = Callable[[Candidates, PerProbe, PerProbe], Pair]


def most_correlated(candidates: Candidates, with_target: PerProbe, preference: PerProbe) -> Pair:
    """The paper's rule: the two probes whose difference correlates best (equation 10).

    Args:
        candidates: The probes' statistics.
        with_target: Each probe's covariance with the target.
        preference: A factor on the correlations of each probe.

    >>> candidates = learning.Candidates.of(jnp.eye(3))
    >>> learning.most_correlated(candidates, jnp.array([0.1, -0.5, 0.4]), jnp.ones(3)).tolist()
    [2, 1]
    """
    return _best_pair(jnp.arange(len(with_target)), candidates, with_target, preference)


@dataclass(frozen=True)
class Shortlist:
    """Our quicker rule: as `most_correlated`, but the first probe is among the best on their own.

    Attributes:
        length: The number of first probes to try.
    """

    length: int

    def __call__(self, candidates: Candidates, with_target: PerProbe, preference: PerProbe) -> Pair:
        alone = with_target * candidates.probe_gains * preference
        _, firsts = jax.lax.top_k(alone, min(self.length, len(alone)))
        return _best_pair(firsts, candidates, with_target, preference)


def _best_pair(
    firsts: Int[Array, " firsts"],
    candidates: Candidates,
    with_target: PerProbe,
    preference: PerProbe,
) -> Pair:
    def correlations(first: Array) -> Array:
        difference = take(with_target, first) - with_target
        return (
            difference * take(candidates.pair_gains, first) * preference * take(preference, first)
        )

    first = firsts[first_largest(jax.vmap(correlations)(firsts).max(axis=1))]
    return jnp.stack([first, first_largest(correlations(first))])
