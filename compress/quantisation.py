"""Uniform quantisation, with the codes packed into 32-bit words."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float16, UInt32

# Clipping a few large values buys a finer step for all the others.
_RANGES_TRIED = np.linspace(1.0, 0.37, 8, dtype=np.float32)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Quantised:
    """Rows of `width` values, each a signed code of `bits` bits times its group's `scale`.

    Code `j * words + w` of a row is field `j` of word `w`, counted from the low bits, and is
    stored plus `2 ** (bits - 1)`. Gathering a word costs a CPU what gathering a byte does.
    """

    words: UInt32[Array, "groups rows words"]
    scale: Float[Array, " groups"]
    bits: int = jax.tree.static()
    width: int = jax.tree.static()

    def values(self) -> Float[Array, "groups rows width"]:
        """The numbers that the codes stand for."""
        return unpack(self.words, self.bits, self.width) * self.scale[..., None, None]


def to_half(values: Float[Array, "..."]) -> Float16[Array, "..."]:
    """Round to float16. After a plain cast, a GPU's compiler may keep using the exact values."""
    return jax.lax.reduce_precision(values, exponent_bits=5, mantissa_bits=10).astype(jnp.float16)


def words_needed(width: int, bits: int) -> int:
    """The number of words that hold `width` codes."""
    return -(-width // (32 // bits))


def _shifts(bits: int) -> np.ndarray:
    return np.arange(32 // bits, dtype=np.uint32) * np.uint32(bits)


def pack(codes: Float[Array, "*rows width"], bits: int) -> UInt32[Array, "*rows words"]:
    """Pack whole numbers in `[-2 ** (bits - 1), 2 ** (bits - 1))` along the last axis."""
    *rows, width = codes.shape
    words, shifts = words_needed(width, bits), _shifts(bits)
    padded = jnp.pad(codes, [(0, 0)] * len(rows) + [(0, words * len(shifts) - width)])
    fields = (padded + 2 ** (bits - 1)).astype(jnp.uint32).reshape(*rows, len(shifts), words)
    return jnp.sum(fields << shifts.reshape(*[1] * len(rows), -1, 1), axis=-2, dtype=jnp.uint32)


def unpack(
    words: UInt32[Array, "..."], bits: int, width: int, axis: int = -1
) -> Float[Array, "..."]:
    """Undo `pack`, for words that lie along `axis`."""
    axis %= words.ndim
    shifts = _shifts(bits).reshape([1] * axis + [-1] + [1] * (words.ndim - axis))
    fields = (jnp.expand_dims(words, axis) >> shifts) & np.uint32(2**bits - 1)
    codes = fields.astype(jnp.int32).astype(jnp.float32) - 2 ** (bits - 1)
    codes = codes.reshape(*words.shape[:axis], -1, *words.shape[axis + 1 :])
    return jax.lax.slice_in_dim(codes, 0, width, axis=axis)


def round_to_codes(
    values: Float[Array, "groups rows width"], bits: int
) -> tuple[Float[Array, "groups rows width"], Float[Array, " groups"]]:
    """Whole-number codes, and for each group the best in squared error of a few step sizes."""
    if not 2 <= bits <= 16:
        raise ValueError(f"bits must be between 2 and 16, not {bits}")
    top = 2 ** (bits - 1) - 1

    def round_group(group: Array) -> tuple[Array, Array]:
        def codes(step: Array) -> Array:
            return jnp.clip(jnp.round(group / step), -top, top)

        step = jnp.maximum(jnp.abs(group).max() / top, 1e-30)
        if bits < 8:  # Finer codes gain nothing from clipping.
            steps = step * _RANGES_TRIED
            losses = jax.vmap(lambda step: jnp.sum(((codes(step) * step - group) / steps[0]) ** 2))(
                steps
            )
            step = steps[losses.argmin()]
        return codes(step), step

    return jax.vmap(round_group)(values.astype(jnp.float32))


@partial(jax.jit, static_argnames="bits")
def quantise(values: Float[Array, "groups rows width"], bits: int = 8) -> Quantised:
    """Round each group to `bits` bits with a step of its own, and pack the codes.

    >>> quantise(jnp.array([[[-7.0, 0.2, 3.0]]]), bits=4).values().tolist()
    [[[-7.0, 0.0, 3.0]]]
    """
    codes, scale = round_to_codes(values, bits)
    return Quantised(pack(codes, bits), scale, bits, values.shape[-1])
