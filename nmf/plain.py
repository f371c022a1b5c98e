"""NMF under the Kullback-Leibler divergence: `samples ≈ codes @ bases`.

These are Lee and Seung's multiplicative updates with momentum: each starts from the factor moved
on by a power of its last ratio of change. That is many times faster, but not monotone.
"""

from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from nmf.iteration import iterate
from nmf.measures import TINY, check_samples
from nmf.samples import Bases, Codes, Samples, Sparse, in_form, scaled

DEFAULT_TOLERANCE = 0.06
_CHECK_EVERY = 10
_WARM_UP = 40  # Random factors pass a plateau, where they explain only the mean.
_MOST_CHANGE = 1.2
_MOST_MOMENTUM = 0.95
_FLOOR = 1e-7  # A factor that reached zero could never leave it.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Settings:
    """How to update.

    Attributes:
        momentum: The most that it grows to. With 0 the updates are Lee and Seung's own.
    """

    momentum: float = _MOST_MOMENTUM


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class State:
    """The samples, their factors, where those were one update ago, and the number of updates."""

    data: Samples
    codes: Codes
    bases: Bases
    last_codes: Codes
    last_bases: Bases
    iteration: Int[Array, ""]


def init(
    samples: Samples, rank: int, count: int | Array | None = None, *, key: PRNGKeyArray
) -> State:
    """Random factors whose product has the samples' mean.

    Args:
        samples: Nonnegative rows: an array, `Masked` or `Sparse`. Updates work best if the
            largest value is near 1.
        rank: The number of bases.
        count: How many of an array's rows are real. The rest are padding, whose codes stay zero.
        key: Decides the factors.

    >>> init(jnp.ones((4, 3)), 2, key=jax.random.key(0)).bases.shape
    (2, 3)
    """
    check_samples(in_form(samples).values)
    size, features = samples.shape
    real = (jnp.arange(size) < (size if count is None else count))[:, None]
    data = scaled(samples, 1 if count is None else real)
    mean = in_form(data).values.sum() / real.sum(dtype=jnp.float32) / features
    noise = jax.random.uniform(key, (size + features, rank), jnp.float32, 0.01, 2)
    codes, bases = noise[:size] * real * mean / rank, noise[size:].T
    return State(data, codes, bases, codes, bases, jnp.int32(0))


def _ahead(now: Array, before: Array, iteration: Array, momentum: float = _MOST_MOMENTUM) -> Array:
    ratio = jnp.clip(now / (before + TINY), 1 / _MOST_CHANGE, _MOST_CHANGE)
    power = jnp.minimum(iteration / (iteration + 3), momentum).astype(jnp.float32)
    return now * jnp.exp(power * jnp.log(ratio))


def _better_codes(samples: Samples, codes: Codes, bases: Bases) -> Codes:
    gains = in_form(samples).code_gains(codes, bases)
    return jnp.maximum(codes * gains, _FLOOR * codes.mean(axis=1, keepdims=True))


@jax.jit
@jax.default_matmul_precision("highest")
def update(state: State, settings: Settings | None = None) -> State:
    """One step for the codes and one for the bases.

    With V the samples, `H *= (V / HW) W' / (1 W')` and then `W *= H' (V / HW) / (H' 1)`.

    Args:
        state: From `init`, or from an earlier update.
        settings: By default, `Settings()`.

    >>> update(init(jnp.ones((4, 3)), 2, key=jax.random.key(0))).iteration.item()
    1
    """
    samples, when = state.data, (state.iteration, (settings or Settings()).momentum)
    codes = _better_codes(samples, _ahead(state.codes, state.last_codes, *when), state.bases)
    bases = _ahead(state.bases, state.last_bases, *when)
    gains = in_form(samples).base_gains(codes, bases)
    bases = jnp.maximum(bases * gains, _FLOOR * bases.mean(axis=1, keepdims=True))
    return State(samples, codes, bases, state.codes, state.bases, state.iteration + 1)


def fit(
    samples: Samples,
    rank: int,
    *,
    key: PRNGKeyArray,
    iterations: int = 500,
    tolerance: float | None = DEFAULT_TOLERANCE,
) -> State:
    """Update until ten steps change the divergence by less than the share `tolerance`.

    With `tolerance=None` every iteration runs, which `jax.grad` needs.

    >>> samples = jnp.outer(jnp.arange(4.0), jnp.arange(3.0))
    >>> state = fit(samples, 1, key=jax.random.key(0))
    >>> bool(jnp.allclose(state.codes @ state.bases, samples, atol=1e-3))
    True
    """
    check_samples(in_form(samples).values)
    if min(rank, iterations) < 1:
        raise ValueError("rank and iterations must each be at least 1")
    return _fit(samples, rank, iterations, tolerance, key)


@partial(jax.jit, static_argnums=(1, 2))
def _fit(samples: Samples, rank: int, limit: int, tolerance: Array | None, key: Array) -> State:
    largest = in_form(samples).values.max().astype(jnp.float32)
    scale = jnp.where(largest > 0, largest, 1)
    samples = scaled(samples, 1 / scale)
    state = iterate(
        update,
        lambda state: in_form(samples).divergence(state.codes, state.bases),
        init(samples, rank, key=key),
        limit=limit,
        tolerance=tolerance,
        check_every=_CHECK_EVERY,
        least=_WARM_UP,
    )
    return replace(
        state,
        data=scaled(samples, scale),
        codes=scale * state.codes,
        last_codes=scale * state.last_codes,
    )


@partial(jax.jit, static_argnames="iterations")
@jax.default_matmul_precision("highest")
def encode(samples: Samples, bases: Bases, *, iterations: int = 40) -> Codes:
    """The codes that best explain each sample by fixed bases."""
    bases, scale = bases.astype(jnp.float32), jnp.float32(1)
    if not isinstance(samples, Sparse):  # Whose rows' scales are the caller's to even out.
        scale = in_form(samples).values.max(axis=1, keepdims=True).astype(jnp.float32)
        samples = scaled(samples, 1 / jnp.where(scale > 0, scale, 1))

    def step(iteration: Array, pair: tuple[Codes, Codes]) -> tuple[Codes, Codes]:
        return _better_codes(samples, _ahead(*pair, iteration), bases), pair[0]

    flat = jnp.ones((samples.shape[0], 1), jnp.float32) / (bases.sum(axis=1)[None] + _FLOOR)
    flat = _better_codes(samples, flat, bases)
    return scale * jax.lax.fori_loop(0, iterations, step, (flat, flat))[0]
