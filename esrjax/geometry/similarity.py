"""Similarity geometry. A pose `(a, b)` scales and turns as the complex number `a + ib` does."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from compress import mix

Shape = Float[Array, "landmarks 2"]
Pose = Float[Array, " 2"]

# Gives a shape without extent, such as a single landmark, the identity for its pose.
_TINY = 1e-9


# A pose times this is the matrix that turns row vectors by it.
_AS_MATRIX = np.array([[1, 0, 0, 1], [0, 1, -1, 0]], np.float32)
_CONJUGATE = np.array([1, -1], np.float32)


def centred(shape: Shape) -> Shape:
    return shape - shape.mean(axis=0, keepdims=True)


def invert(pose: Pose) -> Pose:
    return pose * _CONJUGATE / (jnp.sum(pose * pose) + _TINY)


def turn(vectors: Shape, pose: Pose) -> Shape:
    """Scale and rotate, without translating."""
    return mix(vectors, mix(pose, _AS_MATRIX).reshape(2, 2))


def normalising_pose(shape: Shape, mean_shape: Shape) -> Pose:
    """The scale and rotation that bring `shape` closest to `mean_shape` (M in equation 2)."""
    flat = centred(shape).ravel()
    axes = jnp.stack([mean_shape, turn(mean_shape, jnp.array([0, -1], jnp.float32))])
    along = mix(flat, axes.reshape(2, -1).T) + np.array([_TINY, 0], np.float32)
    return along / (jnp.sum(flat * flat) + _TINY)
