"""Learning one stage: the outer level of boosting (algorithm 1 of the paper).

A stage is `prepare_stage`, `read_features` and `fit_stage` in a row. They are apart because reading
works crop by crop and fitting on all samples at once, and each compiles best on its own.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from compress import principal_axes, take, to_half
from esrjax._base.compilation import map_crops
from esrjax.cascade.linear import Linear
from esrjax.cascade.stage import Stage, observe
from esrjax.features.probes import FeatureMap, Probes
from esrjax.geometry.similarity import invert, turn
from esrjax.learning.boosting import boost, draw_ferns
from esrjax.learning.config import Config
from esrjax.learning.examples import Examples
from esrjax.learning.gaps import fill_gaps
from esrjax.learning.leaves import boost_into_table
from esrjax.learning.selection import Candidates
from esrjax.learning.state import Shapes, State
from esrjax.learning.units import with_units

Poses = Float[Array, "images starts 2"]
# What each sample sees, and its pose.
Observations = tuple[Float[Array, "images starts features"], Poses]

_DEFORMATION_RIDGE = 0.43  # Against the probes' penalty.


def prepare_stage(state: State, examples: Examples, config: Config) -> tuple[Probes, Shapes]:
    """Draw the stage's probes, and mix the samples' errors."""
    return _draw_probes(state, examples, config), mix_errors(state, examples, config)


def mix_errors(state: State, examples: Examples, config: Config) -> Shapes:
    """Add to each sample a share of another's error.

    Errors on the training set shrink faster than on new images. This keeps late stages learning
    to mend errors of the size that they will meet.
    """
    shapes, progress = state.shapes, state.progress(config)
    population = examples.population(shapes.shape[1])
    errors = _as_rows(examples, examples.truth[:, None] - shapes)
    key = population.own_key(state.stage_key(1))
    donor, sign = jax.random.uniform(key, (2, len(errors)), jnp.float32)
    donor = population.order[(donor * population.counted.sum()).astype(jnp.int32)]
    share = config.first_mixing + (config.last_mixing - config.first_mixing) * progress
    share = jnp.where(progress > 0, share, 0) * jnp.sign(sign - 0.5)
    return shapes + population.only(errors[donor] * share[:, None]).reshape(shapes.shape)


def read_features(state: State, examples: Examples, probes: Probes) -> Observations:
    """Channels are too large to keep, and cheap to compute again."""

    def read(pixels: Array, shapes: Array) -> tuple[Array, Array]:
        image = FeatureMap.of(pixels, examples.framing, state.channels)
        return map_crops(lambda shape: observe(probes, image, shape, state.mean_shape), shapes)

    return map_crops(read, examples.crops, state.shapes)


@jax.default_matmul_precision("highest")
def fit_stage(
    state: State, examples: Examples, config: Config, probes: Probes, observations: Observations
) -> tuple[Stage, Shapes]:
    """Fit the linear term and the ferns to the normalised targets (equation 3)."""
    (features, poses), population = observations, examples.population(state.shapes.shape[1])
    targets = normalised_targets(state, examples, config, poses)
    basis = jnp.eye(targets.shape[1], dtype=jnp.float32)
    if config.rank is not None:
        basis = principal_axes(population.mean_product(targets, targets))[0][: config.rank]
        basis = to_half(basis).astype(jnp.float32)  # As it will be stored.

    features = features.reshape(len(targets), -1)
    mean = population.mean(features)
    centred = population.only(features - mean[None])
    covariance = population.mean_product(centred, centred)
    linear, steps = None, jnp.zeros_like(targets)
    if config.linear:
        projected = targets @ basis.T
        weights = _ridge(covariance, population.mean_product(centred, projected), config)
        if config.units:
            key = state.stage_key(4)
            linear = with_units(weights, basis, features, targets, population, config, key=key)
        else:
            linear = Linear.encode(weights.T, mean, population.mean(projected), basis)
        steps = jax.vmap(linear)(features)
    residuals = (targets - steps) @ basis.T

    count, extent = config.probes, state.extent
    choose = partial(state.select, Candidates.of(covariance[:count, :count]))
    places = take(state.mean_shape, probes.landmark) + probes.offset.T
    draws = draw_ferns(state.mean_shape / extent, places / extent, config, key=state.stage_key(2))
    ferns, leaves, left = boost_into_table(
        partial(boost, features[:, :count].T, residuals, basis, draws, choose, population, config),
        basis,
        config,
        key=state.stage_key(3),
    )
    steps += (residuals - left) @ basis
    return Stage(probes, ferns, leaves, linear), moved(state.shapes, steps, poses)


def moved(shapes: Shapes, steps: Float[Array, "*samples coordinates"], poses: Poses) -> Shapes:
    return shapes + turn(steps.reshape(shapes.shape), poses)


def normalised_targets(
    state: State, examples: Examples, config: Config, poses: Poses
) -> Float[Array, "samples coordinates"]:
    """Each sample's error in the frame of the mean shape, with the longest cut short."""
    targets = _as_rows(examples, turn(examples.truth[:, None] - state.shapes, invert(poses)))
    lengths = jnp.linalg.norm(targets, axis=1, keepdims=True)
    usual = examples.population(poses.shape[1]).mean(lengths)[None]
    return targets / jnp.maximum(config.robustness * lengths / (usual + 1e-20), 1)


def _as_rows(examples: Examples, errors: Shapes) -> Float[Array, "samples coordinates"]:
    """With the gaps filled, and zero for the samples that do not count."""
    population, rows = examples.population(errors.shape[1]), errors.reshape(-1, *errors.shape[2:])
    if examples.has_gaps:
        known = jnp.repeat(~jnp.isnan(examples.truth[..., 0]), errors.shape[1], axis=0)
        rows = fill_gaps(rows, known, population)
    return population.only(rows.reshape(len(rows), -1))


def _draw_probes(state: State, examples: Examples, config: Config) -> Probes:
    """Every landmark gets its share of the probes."""
    key, progress, landmarks = state.stage_key(0), state.progress(config), len(state.mean_shape)
    uniform = jax.random.uniform(key, (3, config.probes), jnp.float32)
    last_reach = config.adapted(examples.framing).last_reach
    reach = config.first_reach * (last_reach / config.first_reach) ** progress
    offset = (2 * uniform[:2] - 1) * reach * state.extent
    # With fewer probes than landmarks, each stage must choose others.
    shift = jax.random.randint(jax.random.fold_in(key, 0), (), 0, landmarks)
    landmark = (jnp.arange(config.probes) * landmarks // config.probes + shift) % landmarks
    planes = jax.eval_shape(state.channels, examples.crops[0])
    channel = state.channels.choose(len(planes), progress, uniform[2])
    return Probes(landmark.astype(jnp.uint16), to_half(offset), channel.astype(jnp.uint8))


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
