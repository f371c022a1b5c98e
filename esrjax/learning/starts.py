"""The mean shape, and the shapes that training and prediction start from."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from esrjax.geometry.similarity import Shape, angle, centred, fit_pose, turn
from esrjax.learning.config import Config
from esrjax.learning.gaps import fill_gaps
from esrjax.learning.population import Population

Truth = Float[Array, "images landmarks 2"]

_LEAST_MEMBERS = 3  # The centre of a smaller cluster is as good as someone's annotation.
_SHIFT_TAIL = 0.3  # Starts differ in how far they stray, as boxes do.
_MOST_STARTS = 400


def starts_per_image(images: int, config: Config) -> int:
    wanted = min(-(-config.least_samples // images), _MOST_STARTS)
    usual = min(config.starts_per_image, max(config.most_samples // images, 2))
    return max(usual, wanted, config.test_starts)


def _mean(shapes: Truth, population: Population) -> Shape:
    return population.mean(shapes.reshape(len(shapes), -1)).reshape(-1, 2)


def complete(truth: Truth, population: Population) -> Truth:
    """Put a likely place for every landmark that is NaN."""
    known = ~jnp.isnan(truth)
    mean = _mean(jnp.where(known, truth, 0), population) / _mean(jnp.float32(known), population)
    return mean[None] + fill_gaps(truth - mean[None], known[..., 0], population)


def mean_shape(truth: Truth, population: Population) -> Shape:
    """The average of the shapes once each is aligned to it, at their average place and size."""
    around_origin = centred(truth)
    size = population.mean(jnp.linalg.norm(around_origin, axis=(1, 2))[:, None])[0]

    def improve(_: int, mean: Shape) -> Shape:
        mean = _mean(turn(around_origin, fit_pose(around_origin, mean[None])), population)
        return mean * size / (jnp.linalg.norm(mean) + 1e-20)

    plain = _mean(truth, population)
    return jax.lax.fori_loop(0, 10, improve, centred(plain)) + plain.mean(axis=0, keepdims=True)


def representative_shapes(
    truth: Truth, mean: Shape, count: int, population: Population
) -> Float[Array, "count landmarks 2"]:
    """The centres of `count` clusters by k-means, the largest first."""
    rows = (truth - mean[None]).reshape(len(truth), -1)

    def regroup(_: int, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        members = population.only(jax.nn.one_hot(carry[0], count, dtype=jnp.float32))
        sizes = population.total(members.sum(axis=0))
        centres = population.total(members.T @ rows) / jnp.maximum(sizes, 1)[:, None]
        distances = jnp.sum(centres**2, axis=1)[None] - 2 * rows @ centres.T
        return distances.argmin(axis=1).astype(jnp.int32), centres, sizes

    dealt = jnp.arange(len(rows), dtype=jnp.int32) % count
    blank = jnp.zeros((count, rows.shape[1]), jnp.float32)
    _, centres, sizes = jax.lax.fori_loop(0, 20, regroup, (dealt, blank, blank[:, 0]))
    centres = jnp.where(sizes[:, None] >= _LEAST_MEMBERS, centres, 0)
    return mean[None] + centres[jax.lax.top_k(sizes, count)[1]].reshape(count, -1, 2)


def donors(population: Population, uniform: Float[Array, "images starts"]) -> Int[Array, "..."]:
    """For each image, others to start from: one from each equal run of the rest, so none twice."""
    count, starts = population.counted.sum(), uniform.shape[1]
    edges = (jnp.arange(starts + 1) * jnp.maximum(count - 1, 0) // starts)[None]
    strides = 1 + edges[:, :-1] + (uniform * jnp.diff(edges)).astype(jnp.int32)
    return population.order[(population.ranks[:, None] + strides) % jnp.maximum(count, 1)]


def training_starts(
    truth: Truth,
    mean: Shape,
    starts: int,
    population: Population,
    config: Config,
    key: PRNGKeyArray,
) -> Float[Array, "images starts landmarks 2"]:
    """Other images' shapes (section 3.2), pulled to the mean, then shifted, scaled and turned."""
    normal = jax.random.normal(population.own_key(key), (6, len(truth), starts), jnp.float32)
    choice, tail, scale, spin, x, y = normal
    drawn = truth[donors(population, jnp.minimum(jax.scipy.special.ndtr(choice), 1 - 1e-6))]
    drawn += config.start_pull * (mean[None, None] - drawn)

    # The pull has taken most of the data's own rotation out of the starts.
    tilt = jnp.sqrt(population.mean(angle(fit_pose(mean[None], truth))[:, None] ** 2))[0]
    spin *= (config.start_rotation > 0) * jnp.maximum(
        config.start_rotation, config.start_pull * tilt
    )
    stray = (config.start_shift * jnp.exp(_SHIFT_TAIL * tail))[..., None]
    pose = jnp.exp(stray * scale[..., None]) * jnp.stack([jnp.cos(spin), jnp.sin(spin)], axis=-1)
    place = drawn.mean(axis=2) + stray * jnp.stack([x, y], axis=-1)
    return turn(centred(drawn), pose) + place[:, :, None]
