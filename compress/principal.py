"""Principal components about the origin, so that sums of codes are codes of sums."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from compress.scaling import Numbers, near_one


def principal_axes(
    moments: Float[Array, "width width"],
) -> tuple[Float[Array, "width width"], Float[Array, " width"]]:
    """The axes (as rows) of a matrix of second moments and their energies, strongest first."""
    energies, axes = jnp.linalg.eigh(moments)
    return axes.T[::-1], jnp.maximum(energies[::-1], 0)


def pca(
    signals: Numbers, *, rank: int | None = None, energy: float | None = None
) -> Float[Array, "rank width"]:
    """An orthonormal basis for `signals`; their codes are `signals @ basis.T`.

    Keeps at most `rank` axes. With `energy`, the axes that are not needed to keep that share of
    the sum of squares come back as rows of zeros, so that the shape does not depend on the data.
    Subtract the mean first for the usual, centred, analysis.

    >>> basis = pca(jnp.array([[3.0, 0.1], [-3.0, 0.1]]), energy=0.95)
    >>> jnp.abs(basis).round(3).tolist()
    [[1.0, 0.0], [0.0, 0.0]]
    """
    if rank is not None and rank < 1:
        raise ValueError(f"rank must be at least 1, not {rank}")
    return _pca(near_one(signals)[0], rank, energy)


@partial(jax.jit, static_argnames="rank")
def _pca(signals: Array, rank: int | None, energy: float | None) -> Array:
    axes, energies = principal_axes(jnp.matmul(signals.T, signals, precision="highest"))
    if energy is not None:
        kept_before = jnp.cumsum(energies) - energies
        axes = jnp.where((kept_before < energy * energies.sum())[:, None], axes, 0)
    return axes[:rank]
