"""Training one stage: the outer level of boosting (algorithm 1 of the paper).

`train_stage` is `prepare_stage`, `read_features` and `fit_stage` in a row. They are apart because
reading works crop by crop and fitting on all samples at once, and each compiles best on its own.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from compress import principal_axes, take, to_half
from esrjax._base.compilation import map_crops
from esrjax.cascade.linear import Linear
from esrjax.cascade.stage import Stage, move, observe
from esrjax.features.channels import DIRECTIONS, PLANES
from esrjax.features.probes import Picture, Probes
from esrjax.geometry.similarity import invert, turn
from esrjax.learning.boosting import Pool, boost, draw_ferns
from esrjax.learning.config import Config
from esrjax.learning.gaps import fill_gaps
from esrjax.learning.leaves import boost_into_table
from esrjax.learning.samples import Population, Samples

Shapes = Float[Array, "images starts landmarks 2"]
Scalar = float | Float[Array, ""]

_SHARP_FROM = 0.55  # By this share of the cascade, probes have come down to the least blur.
_DEFORMATION_RIDGE = 0.43  # Against the probes' penalty.


def train_stage(
    samples: Samples,
    shapes: Shapes,
    config: Config,
    progress: Scalar,
    *,
    key: PRNGKeyArray,
    axis_name: str | None = None,
) -> tuple[Stage, Shapes]:
    """Learn the stage that best moves `shapes` to the truth, and move them by it.

    `progress` runs from 0 at the first stage to 1 at the last. Pure: use it under `jit`, `vmap`
    and `scan`, or under `shard_map` with the images spread along `axis_name`.
    """
    probes, shapes = prepare_stage(samples, shapes, config, progress, key, axis_name)
    features, poses = read_features(samples, shapes, probes)
    return fit_stage(samples, shapes, probes, features, poses, config, key, axis_name)


def prepare_stage(
    samples: Samples,
    shapes: Shapes,
    config: Config,
    progress: Scalar,
    key: PRNGKeyArray,
    axis_name: str | None = None,
) -> tuple[Probes, Shapes]:
    """Draw the stage's probes, and mix the samples' errors."""
    probes = _draw_probes(samples, config, progress, jax.random.fold_in(key, 0))
    return probes, mix_errors(
        samples, shapes, config, progress, jax.random.fold_in(key, 1), axis_name
    )


def mix_errors(
    samples: Samples,
    shapes: Shapes,
    config: Config,
    progress: Scalar,
    key: PRNGKeyArray,
    axis_name: str | None = None,
) -> Shapes:
    """Add to each sample a share of another's error.

    Errors on the training set shrink faster than on new images. This keeps late stages learning
    to mend errors of the size that they will meet.
    """
    if axis_name is not None:
        key = jax.random.fold_in(key, jax.lax.axis_index(axis_name))
    population = population_of(samples, shapes, axis_name)
    errors = _fill(samples, samples.truth[:, None] - shapes, population)
    errors = population.only(errors.reshape(len(errors), -1))
    donor, sign = jax.random.uniform(key, (2, len(errors)), jnp.float32)
    share = config.first_mixing + (config.last_mixing - config.first_mixing) * progress
    share = jnp.where(progress > 0, share, 0) * jnp.sign(sign - 0.5)
    borrowed = errors[(donor * len(errors)).astype(jnp.int32)] * share[:, None]
    return shapes + population.only(borrowed).reshape(shapes.shape)


def read_features(
    samples: Samples, shapes: Shapes, probes: Probes
) -> tuple[Float[Array, "images starts features"], Float[Array, "images starts 2"]]:
    """What each sample sees, and its pose. Channels are too large to keep, and cheap to redo."""

    def read(pixels: Array, its_shapes: Array) -> tuple[Array, Array]:
        picture = Picture(samples.channels(pixels), samples.framing, samples.channels)
        return map_crops(lambda s: observe(probes, picture, s, samples.mean_shape), its_shapes)

    return map_crops(read, samples.crops, shapes)


@jax.default_matmul_precision("highest")
def fit_stage(
    samples: Samples,
    shapes: Shapes,
    probes: Probes,
    features: Float[Array, "images starts features"],
    poses: Float[Array, "images starts 2"],
    config: Config,
    key: PRNGKeyArray,
    axis_name: str | None = None,
) -> tuple[Stage, Shapes]:
    """Fit the linear term and the ferns to the normalised targets (equation 3)."""
    population = population_of(samples, shapes, axis_name)
    targets = normalised_targets(samples, shapes, poses, population, config)
    basis = jnp.eye(targets.shape[1], dtype=jnp.float32)
    if config.rank is not None:
        basis = principal_axes(population.mean_product(targets, targets))[0][: config.rank]
        basis = to_half(basis).astype(jnp.float32)  # As it will be stored.
    residuals = targets = targets @ basis.T

    features = features.reshape(len(targets), -1)
    mean = population.mean(features)
    centred = population.only(features - mean[None])
    covariance = population.mean_product(centred, centred)
    linear = None
    if config.linear:
        weights = _ridge(covariance, population.mean_product(centred, targets), config)
        linear = Linear.encode(weights.T, mean, population.mean(targets), basis)
        residuals = targets - jax.vmap(linear.coordinates)(features)

    count = config.probes
    pool = Pool(features[:, :count].T, covariance[:count, :count])
    places = take(samples.mean_shape, probes.landmark) + probes.offset.T
    draws = draw_ferns(
        samples.mean_shape / samples.extent,
        places / samples.extent,
        config,
        key=jax.random.fold_in(key, 2),
    )
    ferns, leaves, residuals = boost_into_table(
        partial(boost, pool, residuals, basis, draws, population, config),
        basis,
        config,
        key=jax.random.fold_in(key, 3),
    )
    steps = (targets - residuals) @ basis
    return Stage(probes, ferns, leaves, linear), move_all(shapes, steps, poses)


def move_all(shapes: Shapes, steps: Float[Array, "*samples coordinates"], poses: Array) -> Shapes:
    return jax.vmap(jax.vmap(move))(shapes, steps.reshape(*shapes.shape[:2], -1), poses)


def population_of(samples: Samples, shapes: Shapes, axis_name: str | None) -> Population:
    return Population(jnp.repeat(samples.counted, shapes.shape[1]), axis_name)


def _fill(samples: Samples, errors: Shapes, population: Population) -> Array:
    rows = errors.reshape(-1, *errors.shape[2:])
    if samples.known is None:
        return rows
    return fill_gaps(rows, jnp.repeat(samples.known, errors.shape[1], axis=0), population)


def _draw_probes(samples: Samples, config: Config, progress: Scalar, key: PRNGKeyArray) -> Probes:
    """Every landmark gets its share of the probes, and they take the directions in turn."""
    uniform = jax.random.uniform(key, (3, config.probes), jnp.float32)
    reach = config.first_reach * (config.last_reach / config.first_reach) ** progress
    offset = (2 * uniform[:2] - 1) * reach * samples.extent
    turns, landmarks = jnp.arange(config.probes), len(samples.mean_shape)
    # With fewer probes than landmarks, each stage must choose others.
    shift = jax.random.randint(jax.random.fold_in(key, 0), (), 0, landmarks)
    landmark = (turns * landmarks // config.probes + shift) % landmarks
    channel = jnp.zeros(config.probes)
    if blurs := samples.channels.blurs:
        blur = (blurs - 1) * jnp.maximum(0, 1 - progress / _SHARP_FROM) + uniform[2]
        channel = PLANES * jnp.minimum(jnp.floor(blur), blurs - 1) + turns % DIRECTIONS
    return Probes(landmark.astype(jnp.uint16), to_half(offset), channel.astype("u1"))


def normalised_targets(
    samples: Samples, shapes: Shapes, poses: Array, population: Population, config: Config
) -> Float[Array, "samples coordinates"]:
    """Each sample's error in the frame of the mean shape, with the longest cut short."""
    normalised = jax.vmap(jax.vmap(lambda error, pose: turn(error, invert(pose))))
    errors = _fill(samples, normalised(samples.truth[:, None] - shapes, poses), population)
    targets = population.only(errors.reshape(len(errors), -1))
    lengths = jnp.linalg.norm(targets, axis=1, keepdims=True)
    excess = config.robustness * lengths / (population.mean(lengths)[None] + 1e-20)
    return targets / jnp.maximum(excess, 1)


def _ridge(
    covariance: Float[Array, "features features"],
    with_targets: Float[Array, "features rank"],
    config: Config,
) -> Float[Array, "features rank"]:
    of_probes, of_shape = jnp.split(jnp.diag(covariance) + 1, [config.probes])
    penalty = jnp.concatenate(
        [of_probes, jnp.full_like(of_shape, _DEFORMATION_RIDGE * of_shape.mean())]
    )
    factor = jax.scipy.linalg.cho_factor(covariance + jnp.diag(config.ridge * penalty))
    return config.linear_rate * jax.scipy.linalg.cho_solve(factor, with_targets)
