"""A model as float weights and the rest, for `jax.grad` and optax."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array

from compress import DenseTable
from esrjax.cascade.model import Model

Weights = dict[str, Array]

# A change to all of a linear map's weights adds up over its inputs, which are all positive.
_FINER = {"linear": 1 / 32, "confidence": 1 / 32}


def partition(model: Model) -> tuple[Weights, Model]:
    """Split a model into float32 weights and the rest, which `combine` puts together again.

    The weights are the leaves in full, the linear terms, and the confidence's weights. Each is in
    a unit of its own, so that one learning rate suits them all: about 0.01 for Adam. Which leaves
    a crop reaches is a step function, and has no gradient.

    Args:
        model: A model with any kind of leaves.

    Returns:
        A dictionary of arrays, and a pytree that holds their units and all else.

    >>> weights, rest = esrjax.partition(esrjax.pretrained())
    >>> weights["leaves"].shape
    (8, 20, 16, 136)
    """
    stages = model.stages
    values = {
        "leaves": jax.vmap(lambda table: table.dense())(stages.leaves),
        "confidence": model.confidence.weights,
    }
    if stages.linear is not None:
        values["linear"] = stages.linear.codes.astype(jnp.float32)
    units = {name: _unit(array) * _FINER.get(name, 1) for name, array in values.items()}
    return {name: values[name] / units[name] for name in values}, _with_values(model, units)


def combine(weights: Weights, rest: Model) -> Model:
    """The model that `partition` split, with these weights.

    Its leaves are dense. It can be saved as it is, and `esrjax.compress` quantises it again.

    Args:
        weights: The first result of `partition`, changed or not.
        rest: The second.

    >>> model = esrjax.combine(*esrjax.partition(esrjax.pretrained()))
    >>> type(model.stages.leaves).__name__
    'DenseTable'
    """
    units = {"leaves": rest.stages.leaves.dense(), "confidence": rest.confidence.weights}
    if rest.stages.linear is not None:
        units["linear"] = rest.stages.linear.codes
    return _with_values(rest, jax.tree.map(jnp.multiply, weights, units))


def _unit(array: Array) -> Array:
    """A power of two, which rounds nothing, near each stage's or score's typical value."""
    power = jnp.mean(array**2, axis=range(1, array.ndim), keepdims=True)
    return jnp.ldexp(jnp.ones_like(power), jnp.frexp(jnp.sqrt(power))[1])


def _with_values(model: Model, values: Weights) -> Model:
    linear = model.stages.linear and replace(model.stages.linear, codes=values["linear"])
    return replace(
        model,
        stages=replace(model.stages, leaves=DenseTable(values["leaves"]), linear=linear),
        confidence=replace(model.confidence, weights=values["confidence"]),
    )
