"""The forms that NMF's samples take: with gaps, or sparse. Both give the same few sums."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from nmf.measures import TINY, kl_divergence

Bases = Float[Array, "rank features"]
Codes = Float[Array, "samples rank"]

_ENTRIES_IN_CACHE = 4096


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Masked:
    """Samples of which only the `known` values count, or all. The others must be zero.

    >>> Masked.of(jnp.array([[1.0, jnp.nan]]), jnp.array([[True, False]])).values.tolist()
    [[1.0, 0.0]]
    """

    values: Float[Array, "samples features"]
    known: Bool[Array, "samples features"] | None = None

    @classmethod
    def of(cls, values: Array, known: Array) -> Self:
        return cls(jnp.where(known, values, 0), known)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def code_gains(self, codes: Codes, bases: Bases) -> Codes:
        usual = bases.sum(axis=1)[None] if self.known is None else self.known @ bases.T
        return (self.values / (codes @ bases + TINY)) @ bases.T / (usual + TINY)

    def base_gains(self, codes: Codes, bases: Bases) -> Bases:
        usual = codes.sum(axis=0)[:, None] if self.known is None else codes.T @ self.known
        return codes.T @ (self.values / (codes @ bases + TINY)) / (usual + TINY)

    def divergence(self, codes: Codes, bases: Bases) -> Float[Array, ""]:
        model = codes @ bases
        return kl_divergence(self.values, model if self.known is None else model * self.known)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Sparse:
    """Samples that are zero but for some entries. Time and memory go with the number of those.

    >>> import scipy.sparse
    >>> Sparse.of(scipy.sparse.eye_array(3)).shape
    (3, 3)
    """

    values: Float[Array, "runs entries"]
    rows: Int[Array, "runs entries"]
    columns: Int[Array, "runs entries"]
    shape: tuple[int, ...] = jax.tree.static()

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """From one of SciPy's. The last run of entries is filled up with zeros."""
        (entries := matrix.tocoo(copy=True)).sum_duplicates()
        parts = entries.data.astype("f4"), entries.row.astype("i4"), entries.col.astype("i4")
        spare = _ENTRIES_IN_CACHE - entries.nnz % _ENTRIES_IN_CACHE
        runs: Any = [np.pad(part, (0, spare)).reshape(-1, _ENTRIES_IN_CACHE) for part in parts]
        return cls(*runs, shape=matrix.shape)  # type: ignore[misc]

    def code_gains(self, codes: Codes, bases: Bases) -> Codes:
        def add(total: Codes, run: tuple[Array, ...]) -> tuple[Codes, None]:
            values, rows, columns = run
            ratios = values / ((codes[rows] * (own := by_feature[columns])).sum(axis=1) + TINY)
            return total.at[rows].add(ratios[:, None] * own), None

        by_feature, runs = bases.T, (self.values, self.rows, self.columns)
        return jax.lax.scan(add, jnp.zeros_like(codes), runs)[0] / (bases.sum(axis=1)[None] + TINY)

    def base_gains(self, codes: Codes, bases: Bases) -> Bases:
        return replace(self, rows=self.columns, columns=self.rows).code_gains(bases.T, codes.T).T

    def divergence(self, codes: Codes, bases: Bases) -> Float[Array, ""]:
        def part(run: tuple[Array, ...]) -> Array:
            values, rows, columns = run
            model = (codes[rows] * by_feature[columns]).sum(axis=1)
            return kl_divergence(values, model) - model.sum()

        by_feature, runs = bases.T, (self.values, self.rows, self.columns)
        return jax.lax.map(part, runs).sum() + codes.sum(axis=0) @ bases.sum(axis=1)


Samples = Float[Array, "samples features"] | Masked | Sparse


def in_form(samples: Samples) -> Masked | Sparse:
    return samples if isinstance(samples, Masked | Sparse) else Masked(samples)


def scaled(samples: Any, factor: Any) -> Any:
    """In float32, and in the form that they came in."""
    if isinstance(samples, Masked | Sparse):
        return replace(samples, values=scaled(samples.values, factor))
    return jnp.asarray(samples, jnp.float32) * factor
