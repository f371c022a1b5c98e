"""A convolution whose gradient is quick on a CPU inside a loop too.

JAX's own gradient is a convolution with its axes in another order. XLA puts them back only outside
loops, and in one it falls back on code that is fifty times as slow.
"""

from functools import partial

import jax
from jaxtyping import Array, Float

Cells = Float[Array, "images rows columns channels"]
Kernel = Float[Array, "side side channels outputs"]

_plain = partial(jax.lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))
_keep = jax.lax.optimization_barrier


def _padding(kernel: Kernel, stride: int) -> tuple[int, int]:
    spare = len(kernel) - stride
    return spare // 2, spare - spare // 2


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(cells: Cells, kernel: Kernel, stride: int) -> Cells:
    """With zeros around the cells, whose rows and columns `stride` must divide."""
    return _plain(cells, kernel, (stride, stride), [_padding(kernel, stride)] * 2)


def _forward(cells: Cells, kernel: Kernel, stride: int) -> tuple[Cells, tuple[Cells, Kernel]]:
    return convolve(cells, kernel, stride), (cells, kernel)


def _backward(stride: int, inputs: tuple[Cells, Kernel], slopes: Cells) -> tuple[Cells, Kernel]:
    (cells, kernel), apart = inputs, (stride, stride)
    before, after = _padding(kernel, stride)
    opposite = len(kernel) - 1 - before, len(kernel) - 1 - after
    reversed_kernel = _keep(kernel[::-1, ::-1].swapaxes(2, 3))
    of_cells = _plain(slopes, reversed_kernel, (1, 1), [opposite] * 2, lhs_dilation=apart)
    by_channel, as_kernel = _keep((cells.swapaxes(0, 3), slopes.transpose(1, 2, 0, 3)))
    of_kernel = _plain(by_channel, as_kernel, (1, 1), [(before, after)] * 2, rhs_dilation=apart)
    return of_cells, _keep(of_kernel).transpose(1, 2, 0, 3)


convolve.defvjp(_forward, _backward)
