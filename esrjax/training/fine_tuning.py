"""Adapting a trained model to a small new set."""

import logging
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from compress import PcaTable, SparseTable
from esrjax.cascade.model import Model
from esrjax.cascade.stage import Stage
from esrjax.data.dataset import Dataset
from esrjax.errors import InputError
from esrjax.forking import refuse_in_forked_child
from esrjax.locating import BoxChoice, framed_for, in_order_of
from esrjax.training.cascade import Progress, Run, feature_reader
from esrjax.training.config import Config
from esrjax.training.preparation import labelled
from esrjax.training.splitting import split_data
from esrjax.training.stage import Shapes, move_all
from esrjax.training.trainer import assemble

logger = logging.getLogger(__name__)

# The new stages are like late ones: they read sharp channels close to the landmarks.
_FROM_PROGRESS = 0.6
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

    Only as many are kept as lower the error on the photos held out.
    """
    refuse_in_forked_child("fine-tuning")
    config = _config_of(model).replace(stages=stages, validation=validation).checked()
    if jax.process_count() > 1:
        raise InputError("fine-tuning runs in one process.")
    data = framed_for(model, labelled(in_order_of(model, data)), boxes)
    split = split_data(data, model.framing, config, key=key)
    run = Run.start(split.training, split.held_out, model.framing, config, key, model, alone=True)
    old = [model.stage(index) for index in range(model.stage_count)]
    shapes = run.shapes
    for stage in old:
        shapes = _apply(stage, shapes, *feature_reader(run.mesh)(run.samples, shapes, stage.probes))
    run, new = replace(run, shapes=shapes), []
    reached = [run.progress(0)]
    logger.info("Before fine-tuning%s.", reached[0])
    for stage, after in run.stages(key, first_progress=_FROM_PROGRESS):
        new.append(_like(stage, old[0]))
        reached.append(after.progress(len(new)))
        if on_stage:
            on_stage(reached[-1])
    best = min(reversed(reached), key=lambda progress: progress.validation_error or 0)
    if not best.stage:
        logger.warning("No new stage lowers the validation error, so the model is unchanged.")
        return model
    origin = model.origin
    origin = replace(
        origin,
        terms=" ".join(filter(None, (origin.terms, terms))),
        photos=" ".join(sorted({*origin.photos.split(), *split.photos.split()})),
    ).after(f"Fine-tuned on {split.summary}{best}.")
    return assemble(run, old + new[: best.stage], split, origin, key=key)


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
    return config.replace(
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
