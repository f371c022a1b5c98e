"""Versions of the method that exist only to be compared with it. Each replaces one function."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
from jaxtyping import Array

from compress import take
from esrjax.cascade import stage
from esrjax.cascade.ferns import Ferns
from esrjax.features import probes
from esrjax.features.channels import DIRECTIONS, PLANES
from esrjax.features.probes import Probes
from esrjax.geometry.similarity import centred, invert, normalising_pose, turn
from esrjax.learning import regression as training
from esrjax.learning.boosting import Coder, Draws, Pool, fit_leaves
from esrjax.learning.config import Config
from esrjax.learning.samples import Population

Variant = AbstractContextManager[None]


@contextmanager
def _replacing(module: Any, name: str, value: Any) -> Iterator[None]:
    # JAX would otherwise go on running what it compiled from the other version.
    jax.clear_caches()
    with patch.object(module, name, value):
        yield
    jax.clear_caches()


def global_indexing() -> Variant:
    """Probes follow the shape's place, size and angle, but not its single landmarks."""

    def observe(probes: Any, picture: Any, shape: Array, mean_shape: Array) -> Any:
        pose = invert(normalising_pose(shape, mean_shape))
        rigid = turn(centred(mean_shape), pose) + shape.mean(axis=0, keepdims=True)
        return stage.observe(probes, picture, rigid, mean_shape)

    return _replacing(training, "observe", observe)


def fixed_directions() -> Variant:
    """A probe reads the same direction of gradient however the shape is turned."""
    return _replacing(probes, "_between_directions", lambda _: (jnp.int32(0), jnp.eye(2)[0]))


def no_deformation() -> Variant:
    """The linear term sees the probes alone."""
    return _replacing(stage, "_DEFORMATION_GAIN", 0.0)


def _redrawn(change: Callable[[Probes, int, Array], Probes]) -> Variant:
    usual = training._draw_probes

    def draw(samples: Any, config: Config, progress: Array, key: Array) -> Probes:
        drawn = usual(samples, config, progress, key)
        return change(drawn, len(samples.mean_shape), jax.random.fold_in(key, 1))

    return _replacing(training, "_draw_probes", draw)


def _in_planes(drawn: Probes, planes: Array) -> Probes:
    return replace(drawn, channel=drawn.channel - drawn.channel % PLANES + planes.astype("u1"))


def random_probes() -> Variant:
    """Each probe's landmark and direction are drawn at random."""

    def change(drawn: Probes, landmarks: int, key: Array) -> Probes:
        limits = jnp.array([[landmarks], [DIRECTIONS]])
        landmark, planes = jax.random.randint(key, (2, len(drawn.channel)), 0, limits)
        return _in_planes(replace(drawn, landmark=landmark.astype("u2")), planes)

    return _redrawn(change)


def grey_probes() -> Variant:
    """Every ninth probe reads grey."""
    return _redrawn(lambda drawn, *_: _in_planes(drawn, jnp.arange(len(drawn.channel)) % PLANES))


def best_of(count: int) -> Variant:
    """Each fern is the one of `count` random ones that leaves the least error (section 2.5)."""

    def boost(
        pool: Pool,
        targets: Array,
        basis: Array,
        draws: Draws,
        population: Population,
        config: Config,
        code: Coder,
    ) -> tuple[Ferns, Any, Array]:
        def random_fern(key: Array) -> Ferns:
            pair_key, threshold_key = jax.random.split(key)
            pairs = jax.random.randint(pair_key, (2, config.depth), 0, config.probes)
            differences = take(pool.values, pairs[0]) - take(pool.values, pairs[1])
            reach = config.threshold_width * population.largest(jnp.abs(differences))
            threshold = jax.random.uniform(threshold_key, reach.shape, minval=-reach, maxval=reach)
            return Ferns(pairs.astype("u2"), threshold.astype("f2"))

        def fit_fern(residuals: Array, drawn: Array) -> tuple[Array, tuple[Ferns, Any]]:
            def fitted(key: Array) -> tuple[Array, Array]:
                reached = random_fern(key).leaves(pool.values)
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

    return _replacing(training, "boost", boost)
