"""Measures of a factorisation, and the check on its input."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

# Stands in for zero under a logarithm or a division. Data is scaled to be far above it.
TINY = 1e-16


def kl_divergence(data: Float[Array, "..."], model: Float[Array, "..."]) -> Float[Array, ""]:
    """The generalised Kullback-Leibler divergence, `sum(V log(V / M) - V + M)`.

    >>> float(kl_divergence(jnp.array([0.0, 2.0]), jnp.array([0.5, 2.0])))
    0.5
    """
    return jnp.sum(data * jnp.log((data + TINY) / (model + TINY)) - data + model)


def sparseness(vectors: Float[Array, "... n"]) -> Float[Array, "..."]:
    """Hoyer's `(sqrt(n) - L1 / L2) / (sqrt(n) - 1)`: 0 for a flat vector, 1 for a single entry.

    >>> sparseness(jnp.array([[1.0, 1.0, 1.0, 1.0], [0.0, 3.0, 0.0, 0.0]])).tolist()
    [0.0, 1.0]
    """
    root, length = vectors.shape[-1] ** 0.5, jnp.linalg.norm(vectors, axis=-1)
    if root == 1:
        return jnp.ones_like(length)
    ratio = jnp.where(length > 0, jnp.abs(vectors).sum(axis=-1) / jnp.maximum(length, TINY), 1)
    return (root - ratio) / (root - 1)


def check_samples(samples: ArrayLike | Array) -> None:
    """Refuse what cannot be factorised. Under a transformation only the shape can be seen."""
    if np.ndim(samples) != 2 or 0 in np.shape(samples):
        raise ValueError(
            f"expected a matrix with a sample a row, not the shape {np.shape(samples)}"
        )
    if isinstance(samples, jax.core.Tracer):
        return
    values = np.asarray(samples)
    if not np.isfinite(values).all():
        raise ValueError("the samples contain NaN or infinity")
    if values.min() < 0:
        raise ValueError("Negative values in data: NMF needs none. Shift or rescale the features.")
