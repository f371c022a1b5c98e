"""The constrained NMF of one class. `docs/methods.md` derives the updates.

With samples as the rows of V, it minimises over `codes` H and `bases` W, whose rows sum to 1,

    KL(V | HW) + tightness * sum_j |h_j - u|^2 - separation * n * |u|^2,

where u is the mean of the n rows of H. With both weights zero this is block NMF.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax.tree import static
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from nmf.iteration import iterate
from nmf.measures import TINY, check_samples, kl_divergence

Samples = Float[Array, "samples features"]
_CHECK_EVERY = 10
_OF_MEAN = 0.2
_OF_NEWS = 0.01  # Lets old bases take up features that only new samples have.
_LEAST_CODE = 1e-3


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Settings:
    """How to factorise a class.

    Attributes:
        rank: The most bases for a class. It never gets more than it has samples.
        starts: Random initialisations, of which the best is kept.
        iterations: The most updates.
        tolerance: Stop when ten updates change the objective by less than this share. None runs
            every iteration, which `jax.grad` needs.
        tightness: Draws a class's codes together (the paper's α / n).
        separation: Pushes the class's mean outwards (β / n). From 1/8 up there is no minimum.
    """

    rank: int = static(default=32)
    starts: int = static(default=1)
    iterations: int = static(default=40)
    tolerance: float | None = 1e-2
    tightness: float = 0.01
    separation: float = 0.002

    def check(self) -> None:
        if min(self.rank, self.starts, self.iterations) < 1:
            raise ValueError("rank, starts and iterations must each be at least 1")
        limits = {"tolerance": jnp.inf, "tightness": jnp.inf, "separation": 1 / 8}
        for name, limit in limits.items():
            value = getattr(self, name)
            if not (value is None or isinstance(value, jax.core.Tracer) or 0 <= value < limit):
                raise ValueError(f"{name} must be at least 0 and below {limit}, not {value}")


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class State:
    """Samples scaled to sum 1 and their factors. Padding is zero in `data` and in `codes`."""

    data: Samples
    real: Bool[Array, " samples"]
    codes: Float[Array, "samples rank"]
    bases: Float[Array, "rank features"]
    iteration: Int[Array, ""]


def to_unit_sum(rows: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """Scale each row to sum 1. A row of zeros becomes flat, as any other blank image does."""
    largest = rows.max(axis=1, keepdims=True)
    rows = jnp.where(largest > 0, rows / jnp.where(largest > 0, largest, 1), 1)
    return rows / rows.sum(axis=1, keepdims=True)


def init(
    samples: Samples, rank: int, count: int | Array | None = None, *, key: PRNGKeyArray
) -> State:
    """Random factors. Each basis starts between the class's mean and one of its samples.

    Args:
        samples: One class's nonnegative rows. Their scale is ignored.
        rank: The most bases. No more are used than there are real samples.
        count: How many of the rows are real. The rest are padding, and room for `add`.
        key: Decides the factors.

    >>> init(jnp.ones((4, 3)), 2, key=jax.random.key(0)).bases.shape
    (2, 3)
    """
    check_samples(samples)
    size, rank = len(samples), min(rank, len(samples))
    count = size if count is None else count
    real = jnp.arange(size) < count
    data = to_unit_sum(jnp.asarray(samples, jnp.float32)) * real[:, None]
    noise = jax.random.uniform(key, (size, rank + 1), jnp.float32, 0.5, 1.5)
    _, chosen = jax.lax.top_k(noise[:, 0] * real, rank)
    codes = noise[:, 1:] / rank + (jnp.arange(size)[:, None] == chosen[None])
    codes = to_unit_sum(codes * real[chosen][None]) * real[:, None]
    bases = to_unit_sum(data[chosen] + _OF_MEAN * data.sum(axis=0, keepdims=True) / count)
    return State(data, real, codes, bases, jnp.int32(0))


def add(state: State, samples: Samples) -> State:
    """Put more samples of the class in the place of padding. Pure: use it under `jit` and `scan`.

    The factors so far stay as the start for further updates. While there are fewer samples than
    bases, each new one brings a basis into use.

    Args:
        state: One with room enough. Without, this raises, or under a transformation gives NaN.
        samples: The new rows.

    >>> state = init(jnp.ones((4, 3)), 2, count=1, key=jax.random.key(0))
    >>> jax.jit(add)(state, jnp.eye(3)[:2]).real.tolist()
    [True, True, True, False]
    """
    check_samples(samples)
    (size, rank), before = state.codes.shape, state.real.sum()
    fits = before + len(samples) <= size
    if len(samples) > size or not (isinstance(fits, jax.core.Tracer) or fits):
        raise ValueError(f"there is room for {size} samples in all. Give `init` more padding.")
    rows, slots = jnp.arange(size), jnp.arange(rank)
    real = rows < before + len(samples)
    new = real & ~state.real
    added = to_unit_sum(jnp.asarray(samples, jnp.float32))
    data = jax.lax.dynamic_update_slice_in_dim(state.data, added, before, axis=0)
    # A multiplicative update never leaves zero, so every code in use gets a little.
    codes = jnp.where(
        new[:, None], _mean_code(state) + jnp.eye(size, rank, dtype="f4"), state.codes
    )
    codes = to_unit_sum((codes + _LEAST_CODE) * real[slots][None]) * real[:, None]
    mean = data.sum(axis=0, keepdims=True) / real.sum(dtype="f4")
    bases = jnp.where(
        new[slots][:, None], data[:rank] + _OF_MEAN * mean, state.bases + _OF_NEWS * mean
    )
    return State(data, real, jnp.where(fits, codes, jnp.nan), to_unit_sum(bases), state.iteration)


def _mean_code(state: State) -> Float[Array, "1 rank"]:
    return state.codes.sum(axis=0, keepdims=True) / state.real.sum()


@jax.jit
@jax.default_matmul_precision("highest")
def objective(state: State, settings: Settings) -> Float[Array, ""]:
    mean = _mean_code(state)
    scatter = jnp.sum(state.real[:, None] * (state.codes - mean) ** 2)
    return (
        kl_divergence(state.data, state.codes @ state.bases)
        + settings.tightness * scatter
        - settings.separation * state.real.sum() * jnp.sum(mean**2)
    )


@jax.jit
@jax.default_matmul_precision("highest")
def update(state: State, settings: Settings | None = None) -> State:
    """One step for the codes and one for the bases. Neither raises the objective.

    Args:
        state: From `init`, `add` or an earlier update.
        settings: Its `tightness` and `separation` matter here. By default, `Settings()`.

    >>> update(init(jnp.ones((4, 3)), 2, key=jax.random.key(0))).iteration.item()
    1
    """
    settings = settings or Settings()
    data, codes, bases = state.data, state.codes, state.bases
    # Each code is the positive root of a h^2 + b h - d, in the form that does not cancel.
    d = codes * ((data / (codes @ bases + TINY)) @ bases.T)
    a = 2 * settings.tightness
    b = 1 - 2 * (settings.tightness + settings.separation) * _mean_code(state)
    total = jnp.abs(b) + jnp.sqrt(b * b + 4 * a * d + TINY)
    codes = jnp.where(b > 0, 2 * d / total, total / (2 * jnp.where(b > 0, 1, a)))
    codes = codes * state.real[:, None]
    bases = to_unit_sum(bases * (codes.T @ (data / (codes @ bases + TINY))))
    return State(data, state.real, codes, bases, state.iteration + 1)


def fit(
    samples: Samples, settings: Settings, count: int | Array | None = None, *, key: PRNGKeyArray
) -> State:
    """Factorise one class from several starts, and keep the best. `vmap` it over padded classes.

    >>> samples = jnp.array([[1.0, 0.0, 1.0], [0.0, 2.0, 2.0]])
    >>> state = fit(samples, Settings(tightness=0, separation=0), key=jax.random.key(0))
    >>> bool(jnp.allclose(state.codes @ state.bases, state.data, atol=0.01))
    True
    """
    settings.check()
    check_samples(samples)
    return _fit(samples, settings, count, key)


@jax.jit
def _fit(samples: Samples, settings: Settings, count: Array | None, key: PRNGKeyArray) -> State:
    loss = partial(objective, settings=settings)

    def attempt(key: PRNGKeyArray) -> State:
        return iterate(
            partial(update, settings=settings),
            loss,
            init(samples, settings.rank, count, key=key),
            limit=settings.iterations,
            tolerance=settings.tolerance,
            check_every=_CHECK_EVERY,
        )

    if settings.starts == 1:
        return attempt(key)
    states = jax.vmap(attempt)(jax.random.split(key, settings.starts))
    best = jax.vmap(loss)(states).argmin()
    return jax.tree.map(lambda stacked: stacked[best], states)
