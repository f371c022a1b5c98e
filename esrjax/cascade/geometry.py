"""Similarity geometry. A pose `(a, b)` scales and turns as the complex number `a + ib` does."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Shape = Float[Array, "landmarks 2"]
Pose = Float[Array, " 2"]

# Gives a shape without extent, such as a single landmark, the identity for its pose.
_TINY = 1e-9


def centred(shape: Shape) -> Shape:
    return shape - shape.mean(axis=0, keepdims=True)


def invert(pose: Pose) -> Pose:
    return pose * np.array([1, -1], np.float32) / (pose[0] ** 2 + pose[1] ** 2 + _TINY)


def turn(vectors: Shape, pose: Pose) -> Shape:
    """Scale and rotate, without translating."""
    return pose[0] * vectors + pose[1] * _quarter_turn(vectors)


def _quarter_turn(vectors: Shape) -> Shape:
    return vectors[:, ::-1] * np.array([[-1, 1]], np.float32)


def normalising_pose(shape: Shape, mean_shape: Shape) -> Pose:
    """The scale and rotation that bring `shape` closest to `mean_shape` (M in equation 2)."""
    shape = centred(shape)
    products = jnp.stack([shape * mean_shape, _quarter_turn(shape) * mean_shape, shape**2])
    sums = products.reshape(3, -1).sum(axis=1) + np.array([_TINY, 0, _TINY], np.float32)
    return sums[:2] / sums[2]
