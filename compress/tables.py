"""Tables of rows in groups. Each answers one question: the sum of one row from every group."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float16, Int, Int8, UInt16

from compress.quantisation import Quantised, quantise, round_to_codes, to_half, unpack
from compress.sparse import omp


def take(array: Array | np.ndarray, indices: Int[Array, "..."]) -> Array:
    """`array[indices]` for indices known to be in range, which spares a gather its checks."""
    checked = jnp.asarray(array).at[indices.astype(jnp.int32)]
    return checked.get(mode="promise_in_bounds", wrap_negative_indices=False)


def _pick(table: Array, rows: Int[Array, " groups"]) -> Array:
    groups, per_group, width = table.shape
    picked = take(table.reshape(-1, width), jnp.arange(groups) * per_group + rows)
    # Fused into its consumer, the gather would be repeated for every code in a word.
    return jax.lax.optimization_barrier(picked)


def mix(
    weights: Float[Array, "*batch rows"], rows: Array | np.ndarray
) -> Float[Array, "*batch width"]:
    """`weights @ rows` in full float32, however narrowly the rows are stored."""
    # A vector goes as a matrix of one row, which ONNX Runtime multiplies many times faster.
    matrix = jnp.matmul(jnp.atleast_2d(weights), rows.astype(jnp.float32), precision="highest")
    return matrix.reshape(*weights.shape[:-1], -1)


def weigh(inputs: Float[Array, " width"], rows: Array) -> Float[Array, " rows"]:
    """`rows @ inputs`, likewise. Given `rows.T`, XLA would copy the rows for every product."""
    return jnp.inner(inputs[None], rows.astype(jnp.float32), precision="highest")[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class DenseTable:
    """Every row in full."""

    values: Float[Array, "groups rows width"]

    def sum_rows(self, rows: Int[Array, " groups"]) -> Float[Array, " width"]:
        return _pick(self.values, rows).sum(axis=0)

    def dense(self) -> Float[Array, "groups rows width"]:
        return self.values


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PcaTable:
    """Rows as quantised coordinates in a shared basis of low rank."""

    codes: Quantised
    basis: Float16[Array, "rank width"]

    @classmethod
    def encode(
        cls, values: Float[Array, "groups rows width"], basis: Float[Array, "rank width"], bits: int
    ) -> Self:
        """Project `values` on an orthonormal `basis`."""
        codes = jnp.matmul(values, basis.T, precision="highest")
        return cls(quantise(codes, bits), to_half(basis))

    def sum_rows(self, rows: Int[Array, " groups"]) -> Float[Array, " width"]:
        # With the groups on the last axis, unpacking and summing both run along memory.
        words = jax.lax.optimization_barrier(_pick(self.codes.words, rows).T)
        codes = unpack(words, self.codes.bits, self.codes.width, axis=0)
        return mix(weigh(self.codes.scale, codes), self.basis)

    def dense(self) -> Float[Array, "groups rows width"]:
        return mix(self.codes.values(), self.basis)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class SparseTable:
    """Rows as 8-bit mixtures of a few atoms from a shared dictionary."""

    atoms: UInt16[Array, "groups rows sparsity"]
    codes: Int8[Array, "groups rows sparsity"]
    scale: Float[Array, " groups"]
    dictionary: Float16[Array, "atoms width"]

    @classmethod
    def encode(
        cls,
        values: Float[Array, "groups rows width"],
        dictionary: Float[Array, "atoms width"],
        sparsity: int,
    ) -> Self:
        """Code `values` by orthogonal matching pursuit."""
        if len(dictionary) > 2**16:
            raise ValueError(f"a table indexes at most 65,536 atoms, not {len(dictionary):,}")
        groups, rows, width = values.shape
        atoms, coefficients = omp(values.reshape(-1, width), dictionary, sparsity)
        codes, scale = round_to_codes(coefficients.reshape(groups, rows, sparsity), bits=8)
        atoms = atoms.reshape(codes.shape).astype(jnp.uint16)
        return cls(atoms, codes.astype(jnp.int8), scale, to_half(dictionary))

    def sum_rows(self, rows: Int[Array, " groups"]) -> Float[Array, " width"]:
        atoms = _pick(self.atoms, rows).astype(jnp.int32).ravel()
        amounts = (_pick(self.codes, rows).astype(jnp.float32) * self.scale[:, None]).ravel()
        totals = jnp.zeros(len(self.dictionary), jnp.float32).at[atoms]
        return mix(
            totals.add(amounts, mode="promise_in_bounds", wrap_negative_indices=False),
            self.dictionary,
        )

    def dense(self) -> Float[Array, "groups rows width"]:
        atoms = take(self.dictionary, self.atoms).astype(jnp.float32)
        return jnp.sum((self.codes * self.scale[:, None, None])[..., None] * atoms, axis=-2)


Table = DenseTable | PcaTable | SparseTable
