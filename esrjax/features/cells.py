"""What the detector sees: oriented gradients, brightness and colour, in cells of 4 × 4 pixels."""

from functools import reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from esrjax.features.gradients import DIRECTIONS, along_directions

CELL = 4
GREY_CHANNELS, COLOUR_CHANNELS = DIRECTIONS + 4, DIRECTIONS + 8

_NEIGHBOURS = 5  # Cells across the window that contrast is measured in.
_FLAT = 1.0  # In grey levels. Less contrast than this is not blown up.
_BRIGHTNESS_GAIN = 0.2
_LUMA = 0.299, 0.587, 0.114
_DARK, _PLAIN = 30.0, 0.02  # Likewise for colour.

_keep = jax.lax.optimization_barrier


def as_planes(planes: Real[Array, "planes ..."], *, colour: bool) -> Real[Array, "..."]:
    """Grey or RGB planes, as the one or the other."""
    if len(planes) == 1 or colour:
        return jnp.broadcast_to(planes, (3 if colour else 1, *planes.shape[1:]))
    return reduce(jnp.add, [share * plane for share, plane in zip(_LUMA, planes)])[None]


def cell_channels(planes: Real[Array, "planes height width"]) -> Float[Array, "rows columns _"]:
    """Each cell's gradient along eight directions, and the brightness of its four quarters.

    Both are measured against the cell's surroundings, so the light hardly changes them. Of the
    three planes of RGB, four channels of colour follow.
    """
    planes = planes.astype(jnp.float32)
    if len(planes) == 1:
        return jnp.moveaxis(_keep(_of_brightness(planes[0])), 0, -1)
    (grey,) = _keep(as_planes(planes, colour=False))
    return jnp.moveaxis(_keep(jnp.concatenate([_of_brightness(grey), _of_colour(planes)])), 0, -1)


def _of_colour(planes: Float[Array, "3 height width"]) -> Float[Array, "4 rows columns"]:
    """Red against blue and green against both: as they are, and against the surroundings."""
    red, green, blue = _keep(_pooled(planes, CELL))
    hues = _keep(
        jnp.stack([red - blue, 2 * green - red - blue]) / (red + green + blue + _DARK)[None]
    )
    change = _keep(hues - _around(hues))
    usual = _around(abs(change).sum(axis=0, keepdims=True))
    return jnp.concatenate([2 * hues, change / (usual + _PLAIN)])


def _of_brightness(pixels: Float[Array, "height width"]) -> Float[Array, "12 rows columns"]:
    padded = jnp.pad(pixels, 1)
    across, down = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    gradients = _keep(_pooled(along_directions(*_keep((across, down))), CELL))
    halved = _keep(_pooled(pixels[None], 2))[0]
    quarters = jnp.stack([halved[y::2, x::2] for y in (0, 1) for x in (0, 1)])
    contrast, level = _around(jnp.stack([gradients.mean(axis=0), quarters.mean(axis=0)]))
    gain = _keep(1 / (contrast + _FLAT))[None]
    brightness = _BRIGHTNESS_GAIN * (quarters - level[None]) * gain
    return jnp.concatenate([jnp.sqrt(gradients * gain) - 1, brightness])


def _pooled(planes: Float[Array, "planes height width"], side: int) -> Array:
    """The means of squares. Whole rows are added first, as that runs in long loops."""
    rows = _keep(reduce(jnp.add, [planes[:, y::side] for y in range(side)]))
    return reduce(jnp.add, [rows[:, :, x::side] for x in range(side)]) / side**2


def _around(planes: Float[Array, "planes rows columns"]) -> Array:
    (_, rows, columns), reach = planes.shape, _NEIGHBOURS // 2
    for axis, size in ((1, rows), (2, columns)):  # `jnp.pad` with an edge does not convert to ONNX.
        first, last = (jax.lax.index_in_dim(planes, end, axis) for end in (0, size - 1))
        planes = _keep(jnp.concatenate([*[first] * reach, planes, *[last] * reach], axis))
    planes = _keep(reduce(jnp.add, [planes[:, y : y + rows] for y in range(_NEIGHBOURS)]))
    total = reduce(jnp.add, [planes[:, :, x : x + columns] for x in range(_NEIGHBOURS)])
    return _keep(total / _NEIGHBOURS**2)
