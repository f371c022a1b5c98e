"""Training the stages one after another, on however many devices there are."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import PRNGKeyArray

from esrjax._base.compilation import AXIS, SPLIT, WHOLE, compile_for_crops, mesh_of, on_each_device
from esrjax.cascade.model import Model
from esrjax.cascade.stage import Stage
from esrjax.features.channels import Channels
from esrjax.geometry.framing import Framing
from esrjax.geometry.metrics import Normaliser, known_mean, usual_errors, usual_normaliser
from esrjax.geometry.schemes import face_scheme
from esrjax.learning import shapes as shape_tools
from esrjax.learning.config import Config
from esrjax.learning.regression import Shapes, fit_stage, prepare_stage, read_features, train_stage
from esrjax.learning.samples import Samples
from esrjax.learning.verdict import Verdict, object_size
from esrjax.training import cluster
from esrjax.training.preparation import Examples

_REPRESENTATIVES = 5
_MOST_STARTS = 400


@dataclass(frozen=True)
class Progress:
    """The state of training after `stage` of `stages`. The error needs held-out photos."""

    stage: int
    stages: int
    validation_error: float | None
    normaliser: Normaliser

    def __str__(self) -> str:
        if self.validation_error is None:
            return ""
        return f", validation error {self.validation_error:.2f}% ({self.normaliser})"


def host_rng(key: PRNGKeyArray, *purpose: int) -> np.random.Generator:
    """A generator for the choices that are made on the host, where JAX would only compile."""
    return np.random.default_rng([*np.asarray(jax.random.key_data(key)), *purpose])


def starts_per_image(images: int, config: Config) -> int:
    wanted = min(-(-config.least_samples // images), _MOST_STARTS)
    return max(config.starts_per_image, wanted, config.test_starts)


@dataclass(frozen=True, eq=False)
class Run:
    """Samples on the devices, and the shapes that they have reached.

    Each process holds its training images, then its held-out ones, then padding.
    """

    samples: Samples
    shapes: Shapes
    test_starts: np.ndarray
    held_out_rows: slice
    held_out_truth: np.ndarray
    config: Config
    mesh: Mesh

    @classmethod
    def start(
        cls,
        training: Examples,
        held_out: Examples,
        framing: Framing,
        config: Config,
        key: PRNGKeyArray,
        like: Model | None = None,
        *,
        alone: bool = False,
        size: tuple[int, ...] | None = None,
    ) -> Self:
        """Draw the starts. `like` lends its mean shape. `alone` keeps to one device.

        `size` is that of another run, with as many examples or more, whose programs then serve.
        """
        mesh = mesh_of(tuple(jax.local_devices()[:1] if alone else jax.devices()))
        everyones = training.truth if alone else cluster.joined(training.truth)
        whole, rng = shape_tools.complete(everyones), host_rng(key, 1)
        if like is None:
            mean, count = (
                np.asarray(shape_tools.mean_shape(whole)),
                max(_REPRESENTATIVES, config.test_starts),
            )
            test_starts = shape_tools.representative_shapes(whole, mean, count, rng)
        else:
            mean, test_starts = np.asarray(like.mean_shape), np.asarray(like.starts)
        own = whole if alone else cluster.own_part(whole, len(training))
        used = len(training) + len(held_out)
        count, per_image = size or (
            cluster.rows_per_process(used, mesh),
            starts_per_image(len(whole), config),
        )

        def rows(*parts: np.ndarray) -> jax.Array:
            padding = np.zeros((count - sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
            return cluster.spread(np.concatenate([*parts, padding]), mesh)

        truth = np.concatenate([training.truth, held_out.truth])
        samples = Samples(
            crops=rows(training.crops, held_out.crops),
            truth=rows(np.nan_to_num(truth)),
            known=rows(~np.isnan(truth[..., 0])) if np.isnan(everyones).any() else None,
            counted=rows(np.ones(len(training), bool)),
            mean_shape=mean,  # type: ignore[arg-type]
            extent=np.float32(shape_tools.extent(mean)),  # type: ignore[arg-type]
            framing=framing,
            channels=Channels(config.blurs),
        )
        # The others start as they would in prediction.
        usual = mean[None] if config.test_starts == 1 else test_starts[: config.test_starts]
        shapes = rows(
            shape_tools.training_starts(own, mean, per_image, config, rng),
            np.tile(np.resize(usual, (per_image, *mean.shape)), (count - len(training), 1, 1, 1)),
        )
        return cls(
            samples, shapes, test_starts, slice(len(training), used), held_out.truth, config, mesh
        )

    def stages(
        self, key: PRNGKeyArray, *, done: int = 0, first_progress: float = 0.0
    ) -> Iterator[tuple[Stage, Self]]:
        """Yield each stage after the first `done` as it is learnt, and the run as it then is."""
        samples, shapes, config = self.samples, self.shapes, self.config
        (prepare, fit), read = _compiled(self.mesh), feature_reader(self.mesh)
        for index in range(done, config.stages):
            stage_key = jax.random.fold_in(key, index)
            progress = first_progress + (1 - first_progress) * index / max(config.stages - 1, 1)
            probes, shapes = prepare(samples, shapes, config, progress, stage_key)
            with ThreadPoolExecutor(1) as pool:
                if index == done:  # Fitting compiles on one core while reading runs on another.
                    like = jax.tree.map(
                        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=shapes.sharding),  # noqa: B023
                        read.eval_shape(samples, shapes, probes),
                    )
                    lowered = fit.lower(samples, shapes, probes, *like, config, stage_key)
                    pool.submit(lowered.compile)
                features, poses = read(samples, shapes, probes)
            stage, shapes = fit(samples, shapes, probes, features, poses, config, stage_key)
            del features
            yield jax.device_get(stage), replace(self, shapes=shapes)

    def stage_structure(self) -> Stage:
        """The shapes and types of a stage's arrays."""
        samples, key = self.samples, jax.random.key(0)
        return jax.eval_shape(
            lambda x, s: train_stage(x, s, self.config, 0.0, key=key)[0], samples, self.shapes
        )

    @property
    def size(self) -> tuple[int, ...]:
        """The rows of images in this process, and the starts of each."""
        return len(self.shapes) * len(self.mesh.local_devices) // self.mesh.size, self.shapes.shape[
            1
        ]

    def held_out_fits(self) -> tuple[np.ndarray, np.ndarray]:
        """What prediction would give on every process's held-out images so far, and the truth."""
        shapes = cluster.local_rows(self.shapes)[self.held_out_rows, : self.config.test_starts]
        pair = np.stack([np.median(shapes, axis=1), self.held_out_truth], axis=1)
        fits, truth = (cluster.joined(pair) if self.mesh.is_multi_process else pair).swapaxes(0, 1)
        return fits, truth

    def progress(self, stage: int) -> Progress:
        return progress_of([self], stage)


def _pooled_fits(runs: Sequence[Run]) -> Iterator[np.ndarray]:
    return map(np.concatenate, zip(*(run.held_out_fits() for run in runs)))


def held_out_errors(runs: Sequence[Run]) -> np.ndarray:
    """The error on each image that any of the runs holds out."""
    fits, truth = _pooled_fits(runs)
    return usual_errors(fits, truth, face_scheme(np.asarray(runs[0].samples.mean_shape)))


def progress_of(runs: Sequence[Run], stage: int) -> Progress:
    scheme = face_scheme(np.asarray(runs[0].samples.mean_shape))
    error = float(known_mean(held_out_errors(runs), axis=0))
    known = error if np.isfinite(error) else None
    return Progress(stage, runs[0].config.stages, known, usual_normaliser(scheme))


def verdict_on(runs: Sequence[Run]) -> Verdict | None:
    """Of the images that any of the runs holds out, if there are any."""
    (fits, truth), samples = _pooled_fits(runs), runs[0].samples
    if not len(fits):
        return None
    return Verdict.of(
        fits, truth, np.asarray(samples.mean_shape), object_size(truth, samples.framing)
    )


def _sharded(function: Any, mesh: Mesh, inputs: tuple[Any, ...], outputs: Any) -> Any:
    """A function of samples and further `inputs`, run by each device on its own images."""

    def run(samples: Samples, *rest: Any) -> Any:
        layout = replace(jax.tree.map(lambda _: SPLIT, samples), mean_shape=WHOLE, extent=WHOLE)
        return on_each_device(function, mesh, (layout, *inputs), outputs)(samples, *rest)

    return run


@cache
def feature_reader(mesh: Mesh) -> Any:
    return compile_for_crops(_sharded(read_features, mesh, (SPLIT, WHOLE), SPLIT))


@cache
def _compiled(mesh: Mesh) -> tuple[Any, Any]:
    prepare, fit = (partial(step, axis_name=AXIS) for step in (prepare_stage, fit_stage))
    return (
        jax.jit(_sharded(prepare, mesh, (SPLIT, *[WHOLE] * 3), (WHOLE, SPLIT))),
        jax.jit(_sharded(fit, mesh, (SPLIT, WHOLE, SPLIT, SPLIT, WHOLE, WHOLE), (WHOLE, SPLIT))),
    )
