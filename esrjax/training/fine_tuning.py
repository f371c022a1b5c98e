"""Adapting a trained model to a small new set."""

import logging
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from compress import PcaTable, SparseTable
from esrjax._base.errors import InputError
from esrjax._base.forking import refuse_in_forked_child
from esrjax.cascade.model import Model
from esrjax.cascade.stage import Stage
from esrjax.data.dataset import Dataset
from esrjax.inference.locating import BoxChoice, framed_for, in_order_of
from esrjax.learning.config import Config
from esrjax.learning.regression import Shapes, move_all
from esrjax.training.preparation import Examples, labelled
from esrjax.training.run import (
    Progress,
    Run,
    feature_reader,
    held_out_errors,
    progress_of,
    verdict_on,
)
from esrjax.training.splitting import split_data
from esrjax.training.trainer import assemble

logger = logging.getLogger(__name__)

# The new stages are like late ones: they read sharp channels close to the landmarks.
_FROM_PROGRESS = 0.6
_ENOUGH_HELD_OUT = 8
_FOLDS = 4
_STANDARD_ERRORS = 2.0
_MIXING = 0.5
_RIDGE = 80.0
_SHRINKAGE = 12_000.0


def fine_tune(
    model: Model,
    data: Dataset,
    *,
    key: PRNGKeyArray,
    stages: int = 3,
    validation: float = 0.2,
    boxes: BoxChoice | None = None,
    terms: str = "",
    on_stage: Callable[[Progress], None] | None = None,
) -> Model:
    """Add up to `stages` that mend what the model gets wrong on `data`, and keep its terms.

    Only as many are kept as clearly lower the error on the photos held out.
    In a small set, each photo is held out in turn.
    """
    refuse_in_forked_child("fine-tuning")
    config = _config_of(model).replace(stages=stages, validation=validation).checked()
    if jax.process_count() > 1:
        raise InputError("fine-tuning runs in one process.")
    data = framed_for(model, labelled(in_order_of(model, data)), boxes)
    split = split_data(data, model.framing, config, key=key)
    old = [model.stage(index) for index in range(model.stage_count)]

    def after_the_old_stages(
        training: Examples, held_out: Examples, size: tuple[int, ...] | None = None
    ) -> Run:
        run = Run.start(
            training, held_out, model.framing, config, key, model, alone=True, size=size
        )
        shapes, read = run.shapes, feature_reader(run.mesh)
        for stage in old:
            shapes = _apply(stage, shapes, *read(run.samples, shapes, stage.probes))
        return replace(run, shapes=shapes)

    runs = [after_the_old_stages(split.training, split.held_out)]
    if config.validation and len(split.held_out) < _ENOUGH_HELD_OUT:
        runs += [after_the_old_stages(*fold, size=runs[0].size) for fold in split.folds(_FOLDS)]
        if not len(held_out_errors(runs)):
            raise InputError(
                "one photo cannot show if fine-tuning helps. Label more, or set validation to 0."
            )
    new, history = [], [runs]
    logger.info("Before fine-tuning%s.", progress_of(runs, 0))
    for learnt in zip(*(run.stages(key, first_progress=_FROM_PROGRESS) for run in runs)):
        new.append(_like(learnt[0][0], old[0]))
        history.append([run for _, run in learnt])
        if on_stage:
            on_stage(progress_of(history[-1], len(new)))
    count = _helpful([held_out_errors(runs) for runs in history])
    best, verdict = progress_of(history[count], count), verdict_on(history[count])
    if not count:
        logger.warning(
            "No new stage clearly lowers the validation error, so the model is unchanged."
        )
        return model
    origin = model.origin
    origin = replace(
        origin,
        terms=" ".join(filter(None, (origin.terms, terms))),
        photos=" ".join(sorted({*origin.photos.split(), *split.photos.split()})),
    ).after(f"Fine-tuned on {split.summary}{best}.")
    return assemble(runs[0], old + new[:count], split, verdict, origin, key=key)


def _helpful(errors: list[np.ndarray]) -> int:
    """The number of stages with the surest gain, from each record's error after 0, 1, 2, …

    A gain that only a few of the records share is mostly chance. Unchecked, all stages stay.
    """
    gains = (errors[0] - np.array(errors))[:, np.isfinite(errors[0])]
    if (records := gains.shape[1]) < 2:
        return len(errors) - 1
    doubt = _STANDARD_ERRORS * gains.std(axis=1, ddof=1) / np.sqrt(records)
    return int(np.argmax(gains.mean(axis=1) - doubt))


def _config_of(model: Model) -> Config:
    """Settings that give stages of the model's own shapes, though it be compressed since."""
    table, linear = model.stages.leaves, model.stages.linear
    config = Config.recorded(model.origin.config)
    if isinstance(table, PcaTable):
        config = config.replace(leaves="pca", rank=table.codes.width, bits=table.codes.bits)
    elif isinstance(table, SparseTable):
        config = config.replace(
            leaves="sparse", atoms=table.dictionary.shape[1], sparsity=table.atoms.shape[-1]
        )
    else:
        config = config.replace(leaves="dense")
    return config.replace(
        probes=model.stages.probes.landmark.shape[-1],
        blurs=model.channels.blurs,
        depth=model.depth,
        ferns_per_stage=model.ferns_per_stage,
        linear=linear is not None,
        least_samples=min(config.least_samples, 8000),
        # A few images are soon learnt by heart, however many starts each has.
        ridge=_RIDGE,
        shrinkage=_SHRINKAGE,
        first_mixing=_MIXING,
        last_mixing=_MIXING,
    )


@jax.jit
def _apply(stage: Stage, shapes: Shapes, features: jax.Array, poses: jax.Array) -> Shapes:
    return move_all(shapes, jax.vmap(jax.vmap(stage.respond))(features).step, poses)


def _like(stage: Stage, example: Stage) -> Stage:
    """Cut or pad the linear term to the rank of the other stages."""

    def fitted(array: jax.Array, other: jax.Array) -> jax.Array:
        return jnp.zeros_like(other).at[: len(array)].set(array[: len(other)])

    return replace(stage, linear=jax.tree.map(fitted, stage.linear, example.linear))
