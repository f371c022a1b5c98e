"""The mean shape, and the shapes that training and prediction start from."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from esrjax.geometry.similarity import Shape, centred, normalising_pose, turn
from esrjax.learning.config import Config
from esrjax.learning.gaps import fill_gaps
from esrjax.learning.samples import Population

HostShapes = Float[np.ndarray, "shapes landmarks 2"]

LEAST_EXTENT = 0.5  # A few close points borrow a size from their box.
_LEAST_MEMBERS = 3  # The centre of a smaller cluster is as good as someone's annotation.
_SHIFT_TAIL = 0.3  # Starts differ in how far they stray, as boxes do.


def complete(shapes: HostShapes) -> HostShapes:
    """Put a likely place for every landmark that is NaN."""
    known = ~np.isnan(shapes[..., 0])
    if known.all():
        return shapes
    mean = np.nanmean(shapes, axis=0)
    everyone = Population(jnp.ones(len(shapes), bool))
    return mean + np.asarray(jax.jit(fill_gaps)(shapes - mean, known, everyone))


@jax.jit
def mean_shape(shapes: Float[Array, "shapes landmarks 2"]) -> Shape:
    """The average of the shapes once each is aligned to it, at their average place and size."""
    around_origin = jax.vmap(centred)(shapes)
    size = jnp.sqrt(jnp.sum(around_origin**2, axis=(1, 2))).mean()

    def improve(_: int, mean: Shape) -> Shape:
        mean = jax.vmap(lambda s: turn(s, normalising_pose(s, mean)))(around_origin).mean(axis=0)
        return mean * size / (jnp.linalg.norm(mean) + 1e-20)

    mean = jax.lax.fori_loop(0, 10, improve, around_origin.mean(axis=0))
    return mean + shapes.mean(axis=(0, 1))[None]


def extent(mean: np.ndarray) -> float:
    """The object's size in box units."""
    return float(max(np.ptp(mean, axis=0).max(), LEAST_EXTENT))


def representative_shapes(
    shapes: HostShapes, mean: np.ndarray, count: int, rng: np.random.Generator
) -> HostShapes:
    """The centres of `count` clusters by k-means, the largest first."""
    rows = shapes.reshape(len(shapes), -1)
    centres = rows[np.resize(rng.permutation(len(rows)), count)]
    for _ in range(20):
        nearest = ((centres**2).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)
        members = np.eye(count, dtype=np.float32)[nearest]
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes > 0, members.T @ rows / np.maximum(sizes, 1), centres)
    centres = np.where(sizes >= _LEAST_MEMBERS, centres, mean.ravel())
    return centres[np.argsort(-sizes[:, 0], kind="stable")].reshape(count, -1, 2)


def donors(images: int, starts: int, rng: np.random.Generator) -> np.ndarray:
    """For each image, other images to start from, drawn without replacement while they last."""
    order = rng.permutation(images)
    strides = 1 + np.resize(rng.permutation(max(images - 1, 1)), starts)
    return order[(np.argsort(order)[:, None] + strides) % images]


def angles(shapes: HostShapes, mean: np.ndarray) -> np.ndarray:
    """Each shape's angle to the mean, in radians."""
    points, upright = shapes @ (1, 1j), mean @ (1, 1j)
    return np.angle(points @ (upright - upright.mean()).conj())


def training_starts(
    shapes: HostShapes, mean: np.ndarray, starts: int, config: Config, rng: np.random.Generator
) -> Float[np.ndarray, "shapes starts landmarks 2"]:
    """Other images' shapes (section 3.2), pulled to the mean, then shifted, scaled and turned."""
    drawn = shapes[donors(len(shapes), starts, rng)]
    drawn = drawn + np.float32(config.start_pull) * (mean - drawn)
    tail, scale, angle, x, y = rng.standard_normal((5, len(shapes), starts, 1), np.float32)
    stray = config.start_shift * np.exp(_SHIFT_TAIL * tail)
    # The pull has taken most of the data's own rotation out of the starts.
    rotation = config.start_rotation and max(
        config.start_rotation,
        config.start_pull * float(np.sqrt(np.mean(angles(shapes, mean) ** 2))),
    )
    points = drawn[..., 0] + 1j * drawn[..., 1]
    centre = points.mean(axis=2, keepdims=True)
    similarity = np.exp(stray * scale + 1j * rotation * angle)
    points = centre + (points - centre) * similarity + stray * (x + 1j * y)
    return np.stack([points.real, points.imag], axis=-1).astype(np.float32)
