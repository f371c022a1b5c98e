"""How the image moves under each landmark, by Lucas and Kanade's method.

A fit scatters by a good part of a pixel from frame to frame. The flow is ten times as steady.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from esrjax.geometry.similarity import Shape

SIDE = 9
Patches = Float[Array, "landmarks 9 9"]

_ROUNDS = 6
_FLAT = 30.0  # A patch with less squared gradient than this says nothing of motion.


def patches_at(pixels: UInt8[Array, "height width"], points: Shape) -> Patches:
    """Bilinear samples around each point, less their mean."""
    padded = jnp.pad(pixels, SIDE, mode="edge")

    def patch(point: Array) -> Array:
        corner = point + SIDE - SIDE // 2
        (x, y), (across, down) = jnp.floor(corner).astype(jnp.int32), corner % 1
        window = jax.lax.dynamic_slice(
            padded, (y, x), (SIDE + 1, SIDE + 1), allow_negative_indices=False
        ).astype(jnp.float32)
        window = window[:-1] + down * (window[1:] - window[:-1])
        window = window[:, :-1] + across * (window[:, 1:] - window[:, :-1])
        return window - window.mean()

    return jax.vmap(patch)(points)


def carried(
    points: Shape,
    before: Patches,
    pixels: UInt8[Array, "height width"],
    sharing: Float[Array, "landmarks landmarks"],
) -> Shape:
    """Where the patches that were at `points` are in `pixels`, if within a few pixels.

    An edge shows no motion along itself, so landmarks pool what they see by `sharing`.
    """
    dx, dy = (slope[:, 1:-1, 1:-1] for slope in jnp.gradient(before, axis=(2, 1)))

    def pooled(products: Array) -> Array:
        return jnp.matmul(sharing, products.sum(axis=(1, 2)), precision="highest")

    xx, xy, yy = pooled(dx * dx) + _FLAT, pooled(dx * dy), pooled(dy * dy) + _FLAT

    def improve(_: int, points: Shape) -> Shape:
        change = (before - patches_at(pixels, points))[:, 1:-1, 1:-1]
        x, y = pooled(dx * change), pooled(dy * change)
        step = jnp.stack([yy * x - xy * y, xx * y - xy * x], axis=1) / (xx * yy - xy**2)[:, None]
        return points + jnp.clip(step, -2, 2)

    return jax.lax.fori_loop(0, _ROUNDS, improve, points)
