"""Writing a formula once, for NumPy on the host and for JAX under a transformation."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

AnyArray = TypeVar("AnyArray", bound=Any)


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, and otherwise NumPy, which compiles nothing."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def product(a: AnyArray, b: Any) -> AnyArray:
    """`a @ b` in full precision, which an accelerator does not give unasked."""
    return a @ b if namespace(a, b) is np else jnp.matmul(a, b, precision="highest")  # type: ignore[return-value]


def known_mean(values: AnyArray, axis: int) -> AnyArray:
    """The mean of the entries that are not NaN, and NaN without a warning where all are."""
    xp = namespace(values)
    with np.errstate(invalid="ignore"):
        return xp.nansum(values, axis=axis) / xp.sum(~xp.isnan(values), axis, values.dtype)


def median_where(values: AnyArray, chosen: AnyArray) -> AnyArray:
    """The median of the `chosen` entries of a vector, of which there must be some."""
    xp = namespace(values, chosen)
    ordered, count = xp.sort(xp.where(chosen, values, xp.inf)), chosen.sum()
    return (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
