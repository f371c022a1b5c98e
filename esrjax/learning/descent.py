"""Gradient descent on a layer that reads a stage's features."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from compress import take
from esrjax.cascade.linear import Linear
from esrjax.learning.population import Population

Parameters = dict[str, Array]

_BATCH = 512
_NOISE_BATCHES = 4  # Batches take their noise from one pool, as drawing it is slow.
_WARM_UP = 0.05


class Standard(NamedTuple):
    """What brings features to a mean of zero and a variance of one."""

    mean: Float[Array, " features"]
    gain: Float[Array, " features"]

    @classmethod
    def of(cls, features: Float[Array, "rows features"], probes: int, rows: Population) -> Self:
        """The deformation's coordinates share one gain, as they share a unit."""
        mean = rows.mean(features)
        deviation = jnp.sqrt(rows.mean((features - mean[None]) ** 2) + 1)
        return cls(mean, 1 / deviation.at[probes:].set(deviation[probes:].mean()))

    def layer(self, weights: Array, bias: Array, basis: Array, floor: Array) -> Linear:
        """The map of raw features that these `weights` give on standard ones."""
        return Linear.encode((weights * self.gain[:, None]).T, self.mean, bias, basis, floor)


def falling_rate(highest: Any, steps: int) -> Callable[[Array], Array]:
    """A learning rate that rises quickly, and falls to zero by the last step."""

    def rate(step: Array) -> Array:
        progress = (step + 1).astype(jnp.float32) / steps
        return highest * jnp.clip(1 - progress, 0, progress / _WARM_UP)

    return rate


def random_weights(inputs: int, units: int, key: PRNGKeyArray) -> Float[Array, "inputs units"]:
    return 0.3 * jax.random.normal(key, (inputs, units), jnp.float32) / inputs**0.5


@jax.default_matmul_precision("tensorfloat32")
def descend(
    loss: Callable[[Parameters, Array, Array], Array],
    parameters: Parameters,
    features: Float[Array, "rows features"],
    standard: Standard,
    population: Population,
    *,
    optimiser: Any,
    steps: int,
    noise: Any,
    key: PRNGKeyArray,
) -> Parameters:
    """Lower `loss(parameters, inputs, rows)`. The `noise` on the inputs acts as a ridge does."""
    for_noise, for_rows = jax.random.split(population.own_key(key))
    shape = _NOISE_BATCHES * _BATCH, features.shape[1]
    pool = noise * 3**0.5 * jax.random.uniform(for_noise, shape, jnp.float32, -1, 1)
    uniform = jax.random.uniform(for_rows, (steps, 1 + _BATCH), jnp.float32)
    batches = take(population.order, uniform[:, 1:] * population.counted.sum())
    offsets = (uniform[:, 0] * (len(pool) - _BATCH)).astype(jnp.int32)

    def step(carry: tuple[Parameters, Any], batch: tuple[Array, Array]) -> tuple[Any, None]:
        (parameters, moments), (rows, offset) = carry, batch
        inputs = (take(features, rows) - standard.mean[None]) * standard.gain[None]
        inputs += jax.lax.dynamic_slice_in_dim(pool, offset, _BATCH)
        slopes = jax.tree.map(population.total, jax.grad(loss)(parameters, inputs, rows))
        changes, moments = optimiser.update(slopes, moments, parameters)
        return (jax.tree.map(jnp.add, parameters, changes), moments), None

    return jax.lax.scan(step, (parameters, optimiser.init(parameters)), (batches, offsets))[0][0]
