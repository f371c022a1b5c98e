"""Versions of the method that exist only to be compared with it.

Other channels are an argument of `learning.init`. The rest change what is no argument, as no user
would want it, so each replaces one function for a while.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
from jaxtyping import Array

from compress import take
from esrjax.cascade import stage
from esrjax.cascade.ferns import Ferns
from esrjax.features.gradients import DIRECTIONS
from esrjax.features.probes import Probes
from esrjax.geometry.similarity import centred, fit_pose, invert, turn
from esrjax.learning import Channels, Examples, Gradients, State, regression, steps
from esrjax.learning.boosting import Coder, Draws, fit_leaves
from esrjax.learning.config import Config
from esrjax.learning.population import Population

Variant = AbstractContextManager[None]

_LEAF_GAIN = 4.0  # The penalty is 1 more than a variance, so this sets how far leaves shrink.


@dataclass(frozen=True)
class FixedDirections(Gradients):
    """A probe reads the same direction of gradient however the shape is turned."""

    read = Channels.read


@dataclass(frozen=True)
class WithGrey(Gradients):
    """Every ninth probe reads grey."""

    grey: bool = True

    def choose(self, count: int, progress: Array, uniform: Array) -> Array:
        usual, planes = super().choose(count, progress, uniform), self.planes_per_blur
        return usual - usual % planes + jnp.arange(len(usual)) % planes


@contextmanager
def _replacing(module: Any, name: str, value: Any) -> Iterator[None]:
    # JAX would otherwise go on running what it compiled from the other version.
    jax.clear_caches()
    with patch.object(module, name, value):
        yield
    jax.clear_caches()


def global_indexing() -> Variant:
    """Probes follow the shape's place, size and angle, but not its single landmarks."""

    def observe(probes: Probes, image: Any, shape: Array, mean_shape: Array) -> Any:
        pose = invert(fit_pose(shape, mean_shape))
        rigid = turn(centred(mean_shape), pose) + shape.mean(axis=0, keepdims=True)
        return stage.observe(probes, image, rigid, mean_shape)

    return _replacing(regression, "observe", observe)


def no_deformation() -> Variant:
    """The linear term sees the probes alone."""
    return _replacing(stage, "_DEFORMATION_GAIN", 0.0)


def ferns_first() -> Variant:
    """The ferns see all of the error, and the linear term fits what they leave."""

    def fit_stage(state: State, examples: Examples, config: Config, *seen: Any) -> Any:
        _, shapes = regression.fit_stage(state, examples, config.replace(linear=False), *seen)
        without_ferns = config.replace(learning_rate=0.0)
        return regression.fit_stage(replace(state, shapes=shapes), examples, without_ferns, *seen)

    return _replacing(steps, "fit_stage", fit_stage)


def joint_refit() -> Variant:
    """Once the ferns are chosen, one ridge regression fits their leaves and the linear term."""

    def fit_stage(state: State, examples: Examples, config: Config, *seen: Any) -> Any:
        fitted, _ = regression.fit_stage(state, examples, config, *seen)
        _, (features, poses) = seen
        population = examples.population(poses.shape[1])
        targets = regression.normalised_targets(state, examples, config, poses)
        features = features.reshape(len(targets), -1)
        reached = jax.nn.one_hot(jax.vmap(fitted.ferns.leaves)(features), 2**config.depth)
        inputs = jnp.concatenate([reached.reshape(len(targets), -1), features], axis=1)
        inputs -= population.mean(inputs)[None]
        inputs = inputs.at[:, : reached[0].size].multiply(_LEAF_GAIN)
        wider = config.replace(probes=reached[0].size + config.probes)
        own = population.only(inputs)
        products = (population.mean_product(own, other) for other in (own, targets))
        moves = inputs @ regression._ridge(*products, wider) + population.mean(targets)[None]
        return fitted, regression.moved(state.shapes, moves, poses)

    return _replacing(steps, "fit_stage", fit_stage)


def random_probes() -> Variant:
    """Each probe's landmark and direction are drawn at random."""
    usual = regression._draw_probes

    def draw(state: State, examples: Examples, config: Config) -> Probes:
        drawn, limits = usual(state, examples, config), [[len(state.mean_shape)], [DIRECTIONS]]
        landmark, direction = jax.random.randint(
            state.stage_key(9), (2, config.probes), 0, jnp.array(limits)
        )
        channel = drawn.channel - drawn.channel % DIRECTIONS + direction.astype("u1")
        return replace(drawn, landmark=landmark.astype("u2"), channel=channel)

    return _replacing(regression, "_draw_probes", draw)


def best_of(count: int) -> Variant:
    """Each fern is the one of `count` random ones that leaves the least error (section 2.5)."""

    def boost(
        values: Array,
        targets: Array,
        basis: Array,
        draws: Draws,
        choose: object,
        population: Population,
        config: Config,
        code: Coder,
    ) -> tuple[Ferns, Any, Array]:
        def random_fern(key: Array) -> Ferns:
            pair_key, threshold_key = jax.random.split(key)
            pairs = jax.random.randint(pair_key, (2, config.depth), 0, config.probes)
            differences = take(values, pairs[0]) - take(values, pairs[1])
            reach = config.threshold_width * population.largest(jnp.abs(differences))
            threshold = jax.random.uniform(threshold_key, reach.shape, minval=-reach, maxval=reach)
            return Ferns(pairs.astype("u2"), threshold.astype("f2"))

        def fit_fern(residuals: Array, drawn: Array) -> tuple[Array, tuple[Ferns, Any]]:
            def fitted(key: Array) -> tuple[Array, Array]:
                reached = random_fern(key).leaves(values)
                return reached, fit_leaves(reached, residuals, population, config)

            def gain(key: Array) -> Array:
                # The fall in squared error, which the leaves' sizes give without a second pass.
                reached, leaves = fitted(key)
                sizes = jnp.zeros(len(leaves)).at[reached].add(population.counted.astype("f4"))
                factor = 2 * (sizes + config.shrinkage) / config.learning_rate - sizes
                return jnp.sum(leaves**2, axis=1) @ factor

            keys = jax.random.split(jax.random.key(drawn.view(jnp.uint32)), count)
            best = keys[jax.lax.map(gain, keys).argmax() if count > 1 else 0]
            reached, leaves = fitted(best)
            codes, leaves = code(leaves)
            return residuals - take(leaves, reached), (random_fern(best), codes)

        residuals, (ferns, codes) = jax.lax.scan(fit_fern, targets, draws.thresholds[:, 0])
        return jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), ferns), codes, residuals

    return _replacing(regression, "boost", boost)
