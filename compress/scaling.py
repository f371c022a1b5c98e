"""Bringing arrays of any type and size to floats whose squares can be summed."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Real

Numbers = Real[Array | np.ndarray, "rows width"]


def near_one(values: Numbers, axis: int | None = None) -> tuple[Any, Any]:
    """Floats whose largest along `axis` is about 1, and the power of two that restores them.

    NumPy's arrays are scaled by NumPy, as JAX would first cut them to 32 bits.
    """
    if isinstance(values, jax.Array):
        values = values.astype(jnp.promote_types(values.dtype, jnp.float32))
        exponent = jnp.frexp(jnp.abs(jax.lax.stop_gradient(values)).max(axis, keepdims=True))[1]
        return jnp.ldexp(values, -exponent), exponent
    values = np.asarray(values, np.promote_types(values.dtype, np.float32))
    power = np.frexp(np.abs(values).max(axis, keepdims=True))[1]
    return np.ldexp(values, -power), power
