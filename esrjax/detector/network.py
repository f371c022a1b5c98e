"""The detector's network: a few 3 × 3 convolutions, from cell channels to a guess for each cell."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, Real

from compress import round_to_codes
from esrjax.detector.convolution import Cells, convolve
from esrjax.features.cells import CELL, COLOUR_CHANNELS, GREY_CHANNELS, cell_channels

STRIDE = 2 * CELL  # Pixels from one guess to the next.
OUTPUTS = 8

_FIRST_SCORE = -4.0  # Nearly all cells hold no object.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution whose kernel is `codes * scale`. The codes are floats until it is quantised.

    The rows of `codes` run over the kernel's rows, its columns, and the input's channels.
    """

    codes: Real[Array, "inputs outputs"]
    scale: Float[Array, " outputs"]
    bias: Float[Array, " outputs"]

    @classmethod
    def random(cls, inputs: int, outputs: int, gain: float, key: PRNGKeyArray) -> Self:
        codes = jax.random.normal(key, (inputs, outputs), jnp.float32) / math.sqrt(inputs)
        return cls(codes, jnp.full(outputs, gain, jnp.float32), jnp.zeros(outputs, jnp.float32))

    def quantised(self) -> Self:
        codes, step = round_to_codes(self.codes.T[:, None], bits=8)
        return replace(self, codes=codes[:, 0].T.astype(jnp.int8), scale=self.scale * step)

    def __call__(self, cells: Cells, stride: int = 1) -> Cells:
        channels = cells.shape[-1]
        side = math.isqrt(len(self.codes) // channels)
        kernel = (self.codes * self.scale[None]).reshape(side, side, channels, -1)
        return convolve(cells, kernel, stride) + self.bias[None, None, None]


Network = tuple[Layer, ...]


class Guesses(NamedTuple):
    """What each cell makes of the object nearest to it.

    Attributes:
        score: The log odds that one is centred here, at about the size that the network knows.
        offset: From the cell to its centre, in strides.
        log_size: Against that size.
        direction: The cosine and sine of its angle.
        lie: The same of twice its angle, which is plain even where head and tail are not.
    """

    score: Float[Array, "..."]
    offset: Float[Array, "... 2"]
    log_size: Float[Array, "..."]
    direction: Float[Array, "... 2"]
    lie: Float[Array, "... 2"]


def random_network(width: int, depth: int, colour: bool, key: PRNGKeyArray) -> Network:
    """Two layers that come down to the stride, `depth` residual ones, and a linear head."""
    sizes = [
        (9 * (COLOUR_CHANNELS if colour else GREY_CHANNELS), width // 2, 2.0),
        (9 * (width // 2), width, 1.4),
        *[(9 * width, width, 0.5)] * depth,
        (width, OUTPUTS, 0.1),
    ]
    *body, head = (Layer.random(*size, jax.random.fold_in(key, i)) for i, size in enumerate(sizes))
    return *body, replace(head, bias=head.bias.at[0].set(_FIRST_SCORE))


def guess(network: Network, images: Real[Array, "images planes height width"]) -> Guesses:
    """A guess for every square of 8 × 8 pixels."""
    first, halving, *residual, head = network
    cells = jax.nn.relu(first(jax.vmap(cell_channels)(images)))
    cells = jax.nn.relu(halving(cells, stride=2))
    for layer in residual:
        cells = jax.nn.relu(cells + layer(cells))
    out = head(cells)
    return Guesses(out[..., 0], out[..., 1:3], out[..., 3], out[..., 4:6], out[..., 6:])


def cell_centres(rows: int, columns: int) -> Float[Array, "rows columns 2"]:
    y, x = jnp.indices((rows, columns), jnp.float32)
    return STRIDE * jnp.stack([x, y], axis=-1) + (STRIDE - 1) / 2
