"""Rectified units, which are fitted together with a stage's linear term.

A fern compares a few probes, each of which is mostly noise. A unit weighs them all, so it can tell
a shut eye or a turned head, and give it a step of its own.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from compress import take
from esrjax.cascade.linear import NO_FLOOR, Linear
from esrjax.learning.config import Config
from esrjax.learning.descent import Parameters, Standard, descend, falling_rate, random_weights
from esrjax.learning.population import Population

_RATE = 0.01
_DECAY = 0.3
_SOFTNESS = 0.1  # Misses count by their length, but for the shortest, which count by its square.


def with_units(
    weights: Float[Array, "features rank"],
    basis: Float[Array, "rank coordinates"],
    features: Float[Array, "samples features"],
    targets: Float[Array, "samples coordinates"],
    population: Population,
    config: Config,
    *,
    key: PRNGKeyArray,
) -> Linear:
    """Descent begins at the linear term with these `weights`, and at units that add nothing."""
    import optax  # It takes a while to load, and aligning does not need it.

    standard, rank = Standard.of(features, config.probes, population), len(basis)
    size = jnp.sqrt(population.mean(targets**2).mean()) + 1e-12
    for_units, for_descent = jax.random.split(key)
    units = random_weights(len(weights), config.units, for_units)

    def loss(parameters: Parameters, inputs: Array, rows: Array) -> Array:
        sums = inputs @ parameters["weights"] + parameters["bias"][None]
        steps = sums[:, :rank] @ basis + jax.nn.relu(sums[:, rank:]) @ parameters["steps"]
        misses = (steps - take(targets, rows) / size).reshape(len(rows), -1, 2)
        return jnp.sqrt((misses**2).sum(axis=2) + _SOFTNESS).mean()

    start = {
        "weights": jnp.concatenate([weights / standard.gain[:, None] / size, units], axis=1),
        "bias": jnp.zeros(rank + config.units, jnp.float32),
        "steps": jnp.zeros((config.units, targets.shape[1]), jnp.float32),
    }
    rate = falling_rate(_RATE, config.descent_steps)
    found = descend(
        *(loss, start, features, standard, population),
        optimiser=optax.contrib.muon(rate, beta=0.9, weight_decay=_DECAY),
        steps=config.descent_steps,
        noise=config.noise,
        key=for_descent,
    )
    steps = jnp.concatenate([basis, found["steps"]])
    lengths = jnp.linalg.norm(steps, axis=1) + 1e-12
    gain = config.linear_rate * size * lengths
    floor = jnp.where(jnp.arange(len(steps)) < rank, NO_FLOOR, 0).astype(jnp.float32)
    linear = standard.layer(
        found["weights"] * gain[None], found["bias"] * gain, steps / lengths[:, None], floor
    )
    return _in_order(linear, features, population)


def _in_order(linear: Linear, features: Array, population: Population) -> Linear:
    """With each coordinate's mean taken off, and the one that varies most first.

    The means add up to the mean step, which is next to nothing.
    """
    assert linear.floor is not None
    coordinates = jax.vmap(linear.coordinates)(features)
    mean = population.mean(coordinates)
    _, order = jax.lax.top_k(population.mean((coordinates - mean[None]) ** 2), len(mean))
    centred = Linear(
        linear.codes, linear.scale, linear.bias - mean, linear.basis, linear.floor - mean
    )
    return jax.tree.map(lambda array: take(array, order), centred)
