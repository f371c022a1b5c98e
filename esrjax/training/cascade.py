"""Training the stages one after another."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from esrjax.cascade.channels import Channels
from esrjax.cascade.framing import Framing
from esrjax.cascade.stage import Stage
from esrjax.compilation import compile_for_crops
from esrjax.training import shapes as shape_tools
from esrjax.training.config import Config
from esrjax.training.preparation import Examples
from esrjax.training.samples import Samples
from esrjax.training.stage import Shapes, fit_stage, prepare_stage, read_features

_REPRESENTATIVES = 5
_MOST_STARTS = 400


def host_rng(key: PRNGKeyArray) -> np.random.Generator:
    """A generator for the choices that are made on the host, where JAX would only compile."""
    words = key if key.dtype == np.uint32 else jax.random.key_data(key)
    return np.random.default_rng(np.asarray(words))


def starts_per_image(images: int, config: Config) -> int:
    wanted = min(-(-config.least_samples // images), _MOST_STARTS)
    return max(config.starts_per_image, wanted, config.test_starts)


def initialise(
    training: Examples,
    held_out: Examples,
    framing: Framing,
    config: Config,
    rng: np.random.Generator,
) -> tuple[Samples, Shapes, np.ndarray]:
    """The samples, the shapes that they start from, and the starts for test time.

    Held-out images come last, and start as they would in prediction.
    """
    whole = shape_tools.complete(training.truth)
    mean = np.asarray(shape_tools.mean_shape(whole))
    count = max(_REPRESENTATIVES, config.test_starts)
    representatives = shape_tools.representative_shapes(whole, mean, count, rng)
    starts = starts_per_image(len(training), config)
    test_starts = mean[None] if config.test_starts == 1 else representatives[: config.test_starts]
    shapes = np.concatenate(
        [
            shape_tools.training_starts(whole, mean, starts, config, rng),
            np.tile(np.resize(test_starts, (starts, *mean.shape)), (len(held_out), 1, 1, 1)),
        ]
    )
    everything = training + held_out
    known = ~np.isnan(everything.truth[..., 0])
    samples = Samples(
        crops=everything.crops,  # type: ignore[arg-type]
        truth=np.nan_to_num(everything.truth),
        known=None if known[: len(training)].all() else known,
        counted=np.arange(len(everything)) < len(training),  # type: ignore[arg-type]
        mean_shape=mean,  # type: ignore[arg-type]
        extent=np.float32(shape_tools.extent(mean)),  # type: ignore[arg-type]
        framing=framing,
        channels=Channels(config.blurs),
    )
    return jax.device_put(samples), jax.device_put(shapes), representatives


@cache
def feature_reader() -> Any:
    return compile_for_crops(read_features)


_prepare, _fit = jax.jit(prepare_stage), jax.jit(fit_stage)


def train_stages(
    samples: Samples, shapes: Shapes, config: Config, *, key: PRNGKeyArray
) -> Iterator[tuple[Stage, Shapes]]:
    """Yield each stage as it is learnt, with the shapes after it."""
    for index in range(config.stages):
        stage_key, progress = jax.random.fold_in(key, index), index / max(config.stages - 1, 1)
        probes, shapes = _prepare(samples, shapes, config, progress, stage_key)
        features, poses = feature_reader()(samples, shapes, probes)
        stage, shapes = _fit(samples, shapes, probes, features, poses, config, stage_key)
        del features
        yield stage, jax.block_until_ready(shapes)


def held_out_fits(shapes: Shapes, count: int, config: Config) -> np.ndarray:
    """What prediction would give, so far, for the last `count` images."""
    return np.median(np.asarray(shapes)[len(shapes) - count :, : config.test_starts], axis=1)
