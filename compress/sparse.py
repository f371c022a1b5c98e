"""Sparse coding: sampled dictionaries and orthogonal matching pursuit."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from compress.scaling import Numbers, near_one

# An atom with less than this share of its energy outside the chosen ones' span adds nothing.
_DEPENDENT = 1e-6
_SIGNALS_AT_ONCE = 2000


def _unit_rows(rows: Float[Array, "n width"]) -> Float[Array, "n width"]:
    energy = jnp.sum(rows**2, axis=1, keepdims=True)
    return rows * jax.lax.rsqrt(jnp.where(energy > 0, energy, 1))


def sample_dictionary(
    signals: Numbers, atoms: int, *, key: PRNGKeyArray
) -> Float[Array, "atoms width"]:
    """Draw `atoms` of the signals without replacement and scale them to unit length.

    A signal's chance goes by its energy, as large signals matter most to code well. Where
    signals run out, the remaining atoms are zero.
    """
    return _sample(*near_one(signals, axis=1), atoms, key)


@partial(jax.jit, static_argnames="atoms")
def _sample(signals: Array, exponent: Array, atoms: int, key: PRNGKeyArray) -> Array:
    log_energy = jnp.log(jnp.sum(signals**2, axis=1)) + math.log(4) * exponent[:, 0]
    priority = log_energy + jax.random.gumbel(key, log_energy.shape, jnp.float32)
    _, drawn = jax.lax.top_k(priority, min(atoms, len(signals)))
    return jnp.pad(_unit_rows(signals[drawn]), ((0, atoms - len(drawn)), (0, 0)))


def first_largest(scores: Float[Array, " n"]) -> Int[Array, ""]:
    """`argmax` as two plain reductions, which XLA's CPU back end vectorises."""
    last = len(scores) - 1
    places = jnp.arange(len(scores), dtype=jnp.float32)
    return jnp.min(jnp.where(scores == scores.max(), places, last)).astype(jnp.int32)


def omp(
    signals: Numbers, dictionary: Numbers, sparsity: int
) -> tuple[Int[Array, "signals sparsity"], Float[Array, "signals sparsity"]]:
    """Code each signal by `sparsity` atoms: orthogonal matching pursuit (Tropp and Gilbert 2007).

    Greedily minimises `|signal - coefficients @ dictionary[indices]|`, and returns the indices and
    the coefficients. A slot that cannot help, as for a zero signal or a repeated atom, has the
    coefficient zero. The coefficients are differentiable in the signals and the dictionary.

    >>> indices, coefficients = omp(jnp.array([[0.0, 2.0, -5.0]]), jnp.eye(3), 2)
    >>> indices.tolist(), coefficients.tolist()
    ([[2, 1]], [[-5.0, 2.0]])
    """
    if not 1 <= sparsity <= len(dictionary):
        raise ValueError(f"sparsity must be between 1 and {len(dictionary)}, not {sparsity}")
    return _omp(*near_one(signals, axis=1), *near_one(dictionary, axis=1), sparsity)


@partial(jax.jit, static_argnames="sparsity")
def _omp(
    signals: Array, signal_exponent: Array, dictionary: Array, atom_exponent: Array, sparsity: int
) -> tuple[Array, Array]:
    dictionary = dictionary.astype(signals.dtype)
    directions = jax.lax.stop_gradient(_unit_rows(dictionary))

    def code(signal: Array) -> tuple[Array, Array]:
        # Gram-Schmidt, keeping each orthonormal axis as a mixture of the chosen atoms.
        residual, coefficients = signal, jnp.zeros(sparsity, signal.dtype)
        indices: list[Array] = []
        axes: list[tuple[Array, Array]] = []
        for mixture in jnp.eye(sparsity, dtype=signal.dtype):
            indices.append(first_largest(jnp.abs(directions @ residual)))
            axis = atom = dictionary[indices[-1]]
            for earlier, earlier_mixture in axes:
                overlap = jnp.sum(earlier * axis)
                axis, mixture = axis - overlap * earlier, mixture - overlap * earlier_mixture
            energy = jnp.sum(axis**2)
            useful = energy > _DEPENDENT * jnp.sum(atom**2)
            gain = jnp.where(useful, jax.lax.rsqrt(jnp.where(useful, energy, 1)), 0)
            axis, mixture = gain * axis, gain * mixture
            axes.append((axis, mixture))
            amount = jnp.sum(axis * residual)
            residual, coefficients = residual - amount * axis, coefficients + amount * mixture
        return jnp.stack(indices), coefficients

    with jax.default_matmul_precision("highest"):
        indices, coefficients = jax.lax.map(code, signals, batch_size=_SIGNALS_AT_ONCE)
    return indices, jnp.ldexp(coefficients, signal_exponent - atom_exponent[indices, 0])
