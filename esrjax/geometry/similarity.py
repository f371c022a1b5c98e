"""Similarity geometry. A pose `(a, b)` scales and turns as the complex number `a + ib` does.

Everything here takes NumPy's arrays or JAX's, with any leading axes.
"""

from typing import Any

import numpy as np
from jaxtyping import Array, Float

from esrjax._base.arrays import AnyArray, known_mean, namespace, product

Shape = Float[Array, "landmarks 2"]
Pose = Float[Array, " 2"]

# Gives a shape without extent, such as a single landmark, the identity for its pose.
_TINY = 1e-9
_IDENTITY, _QUARTER_TURN, _CONJUGATE = np.array([[1, 0], [0, -1], [1, -1]], np.float32)
# A pose times this is the matrix that turns row vectors by it.
_AS_MATRIX = np.array([[1, 0, 0, 1], [0, 1, -1, 0]], np.float32)


def centred(shape: AnyArray) -> AnyArray:
    return shape - shape.mean(axis=-2, keepdims=True)


def normalised(shapes: AnyArray) -> AnyArray:
    """Centred and scaled to one size, by the landmarks that are not NaN."""
    shapes = shapes - known_mean(shapes, axis=-2)[..., None, :]
    size = known_mean((shapes**2).sum(axis=-1), axis=-1) ** 0.5
    return shapes / (size[..., None, None] + 1e-9)


def invert(pose: AnyArray) -> AnyArray:
    power = (pose * pose).sum(axis=-1, keepdims=True) + _TINY
    return pose * _CONJUGATE.reshape(*[1] * (pose.ndim - 1), 2) / power


def turn(vectors: AnyArray, pose: Any) -> AnyArray:
    """Scale and rotate, without translating."""
    return product(vectors, product(pose[..., None, :], _AS_MATRIX).reshape(*pose.shape[:-1], 2, 2))


def fit_pose(shape: AnyArray, onto: AnyArray) -> AnyArray:
    """The scale and rotation that bring `shape` closest to `onto` (M in equation 2)."""
    flat = centred(shape).reshape(*shape.shape[:-2], 1, -1)
    axes = namespace(onto).stack([onto, turn(onto, _QUARTER_TURN)], axis=-3)
    along = product(flat, axes.reshape(*onto.shape[:-2], 2, -1).mT)[..., 0, :]
    along += _TINY * _IDENTITY.reshape(*[1] * (along.ndim - 1), 2)
    return along / ((flat * flat).sum(axis=-1) + _TINY)


def placed(shape: AnyArray, onto: AnyArray) -> AnyArray:
    """`shape`, shifted, turned and scaled to lie closest to another."""
    return turn(centred(shape), fit_pose(shape, onto)) + onto.mean(axis=-2, keepdims=True)


def angle(pose: AnyArray) -> AnyArray:
    """In radians."""
    return namespace(pose).arctan2(pose[..., 1], pose[..., 0])
