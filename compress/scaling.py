"""Bringing arrays of any type and size to floats whose squares can be summed."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real


def near_one(
    values: Real[Array, "..."], axis: int | None = None
) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """Floats whose largest along `axis` is about 1, and the scale that restores them.

    The scale is a power of two, so that nothing is rounded.
    """
    dtype = jnp.float64 if values.dtype == jnp.float64 else jnp.float32
    values = values.astype(dtype)
    largest = jnp.abs(jax.lax.stop_gradient(values)).max(axis, keepdims=True)
    limits = jnp.finfo(dtype)
    # The scale's reciprocal must be a normal number too.
    exponent = jnp.clip(jnp.frexp(largest)[1], limits.minexp + 1, limits.maxexp - 3)
    scale = jnp.ldexp(jnp.ones_like(largest), exponent)
    return values / scale, scale
