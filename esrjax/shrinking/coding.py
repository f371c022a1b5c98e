"""Coding a trained model's leaves anew."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from compress import DenseTable, PcaTable, SparseTable, Table, pca, sample_dictionary
from esrjax.cascade.model import Model
from esrjax.cascade.stage import Stage

Method = Literal["pca", "sparse"]

# The variance that a linear output has for each unit of its squared weights. Probes vary by
# about 25 grey levels, and neighbouring ones together.
_INPUT_VARIANCE = 2000.0


@dataclass(frozen=True)
class Coding:
    """`pca` keeps `size` components of `detail` bits; `sparse`, `detail` of `size` atoms.

    A linear term keeps its first `linear_rank` components, or all.
    """

    method: Method
    size: int
    detail: int
    linear_rank: int | None = None

    def __str__(self) -> str:
        linear = f", linear rank {self.linear_rank}" if self.linear_rank else ""
        if self.method == "pca":
            return f"pca of rank {self.size} in {self.detail} bits{linear}"
        return f"sparse codes of {self.detail} in {self.size} atoms{linear}"


def _recode_table(table: Table, coding: Coding, key: PRNGKeyArray) -> Table:
    values = table.dense()
    rows = values.reshape(-1, values.shape[-1])
    if coding.method == "pca":
        return PcaTable.encode(values, pca(rows, rank=coding.size), coding.detail)
    return SparseTable.encode(values, sample_dictionary(rows, coding.size, key=key), coding.detail)


def recode(model: Model, coding: Coding, *, key: PRNGKeyArray) -> Model:
    """The model with other leaf tables. Its ferns, and so its confidence head, stay as they are."""
    return replace(model, stages=_recode_stages(model.stages, coding, key))


@partial(jax.jit, static_argnames="coding")
def _recode_stages(stages: Stage, coding: Coding, key: PRNGKeyArray) -> Stage:
    keys = jax.random.split(key, len(stages.probes.channel))
    leaves = jax.lax.map(lambda x: _recode_table(x[0], coding, x[1]), (stages.leaves, keys))
    linear = jax.tree.map(lambda array: array[:, : coding.linear_rank], stages.linear)
    return replace(stages, leaves=leaves, linear=linear and linear.quantised())


@jax.jit
def expanded(small: Stage, original: Stage) -> Stage:
    """Recoded stages in shapes that do not depend on the coding, so that all run as one program."""
    linear = jax.tree.map(
        lambda kept, whole: jnp.zeros_like(whole).at[:, : kept.shape[1]].set(kept),
        small.linear,
        original.linear,
    )
    leaves = DenseTable(jax.lax.map(lambda table: table.dense(), small.leaves))
    return replace(small, leaves=leaves, linear=linear)


@jax.jit
def distortion(small: Stage, original: Stage) -> Float[Array, ""]:
    """An estimate, without images, of the squared error that recoding adds. Both are `expanded`.

    Later stages mend part of what earlier ones get wrong, so those count for less.
    """
    errors = jnp.sum((small.leaves.dense() - original.leaves.dense()) ** 2, axis=(1, 3)).mean(
        axis=1
    )
    if small.linear is not None and original.linear is not None:
        lost = (original.linear.scale - small.linear.scale)[..., None] * original.linear.codes
        errors += _INPUT_VARIANCE * jnp.sum(lost**2, axis=(1, 2))
    return errors @ 0.5 ** jnp.arange(len(errors))[::-1]
