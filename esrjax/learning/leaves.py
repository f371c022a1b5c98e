"""Boosting into each kind of leaf table."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from compress import DenseTable, PcaTable, SparseTable, Table, quantise, sample_dictionary, to_half
from esrjax.cascade.ferns import Ferns
from esrjax.learning.boosting import Coder
from esrjax.learning.config import Config


def boost_into_table(
    boost: Callable[[Coder], tuple[Ferns, Any, Array]],
    basis: Float[Array, "rank coordinates"],
    config: Config,
    *,
    key: PRNGKeyArray,
) -> tuple[Ferns, Table, Float[Array, "samples rank"]]:
    """Run `boost` with the coder that `config.leaves` asks for, and gather its codes in a table."""
    if config.leaves == "pca":

        def quantised(leaves: Array) -> tuple[Any, Array]:
            codes = quantise(leaves[None], config.bits)
            return replace(codes, words=codes.words[0], scale=codes.scale[0]), codes.values()[0]

        ferns, codes, residuals = boost(quantised)
        return ferns, PcaTable(codes, basis.astype(jnp.float16)), residuals

    ferns, dense, residuals = boost(lambda leaves: (leaves, leaves))
    if config.leaves == "dense":
        return ferns, DenseTable(dense @ basis), residuals

    # Section 2.8 of the paper: the dense pass served only to draw the dictionary from.
    dictionary = sample_dictionary(dense.reshape(-1, len(basis)), config.atoms, key=key)

    def sparse(leaves: Array) -> tuple[Any, Array]:
        table = SparseTable.encode(leaves[None], dictionary, config.sparsity)
        return (table.atoms[0], table.codes[0], table.scale[0]), table.dense()[0]

    ferns, (atoms, codes, scale), residuals = boost(sparse)
    table = SparseTable(atoms, codes, scale, to_half(dictionary @ basis))
    return ferns, table, residuals
