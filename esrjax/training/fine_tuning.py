"""Adapting a trained model to a small new set."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from compress import PcaTable, SparseTable
from esrjax._base.errors import InputError
from esrjax._base.forking import refuse_in_forked_child
from esrjax.cascade.linear import NO_FLOOR
from esrjax.cascade.model import Model
from esrjax.cascade.stage import Stage
from esrjax.data.dataset import Dataset
from esrjax.inference.locating import BoxChoice
from esrjax.learning import Examples
from esrjax.learning.config import Config
from esrjax.learning.regression import Observations, moved
from esrjax.learning.state import Shapes
from esrjax.training.failure import judged
from esrjax.training.folds import Folds
from esrjax.training.preparation import framed_for
from esrjax.training.progress import Progress
from esrjax.training.run import Run, steps_on, validation_error
from esrjax.training.splitting import split_data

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
    """Add stages that mend what a model gets wrong on new data.

    Only as many are kept as clearly lower the error on the photos held out. In a small set, each
    photo is held out in turn.

    Args:
        model: The model to adapt. The result keeps its terms.
        data: Two labelled photos or more.
        key: Decides all that is random.
        stages: The most stages to add.
        validation: The share of the photos to hold out. With 0, every new stage is kept.
        boxes: How to frame the objects. By default, as the model was trained.
        terms: Further conditions of use.
        on_stage: Is told of each finished stage.

    >>> relabelled = esrjax.Dataset(data.images, data.points + 3, data.boxes)
    >>> esrjax.fine_tune(model, relabelled[:20], key=key).stage_count > model.stage_count
    True
    """
    refuse_in_forked_child("fine-tuning")
    config = _config_of(model).replace(stages=stages, validation=validation).checked()
    if jax.process_count() > 1:
        raise InputError("fine-tuning runs in one process.")
    split = split_data(
        *framed_for(model, data, boxes), model.framing, model.scheme, config, key=key
    )
    variants = [split.examples]
    if config.validation and split.examples.held_out.sum() < _ENOUGH_HELD_OUT:
        variants += split.folds(_FOLDS)
        if not any(examples.held_out.any() for examples in variants):
            raise InputError(
                "one photo cannot show if fine-tuning helps. Label more, or set validation to 0."
            )

    def progress(count: int) -> Progress:
        return Progress.of(count, config.stages, validation_error(history[count]), model.scheme)

    history = [[_after(model, examples, config, key) for examples in variants]]
    logger.info("Before fine-tuning%s.", progress(0))
    for learnt in zip(*(run.stages() for run in history[0])):
        history.append([run for run, _ in learnt])
        if on_stage:
            on_stage(progress(len(history) - 1))
    count = _helpful([np.concatenate([run.held_out_errors() for run in runs]) for runs in history])
    if not count:
        logger.warning(
            "No new stage clearly lowers the validation error, so the model is unchanged."
        )
        return model
    origin = replace(
        model.origin,
        terms=" ".join(filter(None, (model.origin.terms, terms))),
        format=data.format,
        photos=" ".join(sorted({*model.origin.photos.split(), *split.photos.split()})),
    ).after(f"Fine-tuned on {split.summary}{progress(count)}.")
    return _finished(replace(model, origin=origin), history[count])


def _after(model: Model, examples: Examples, config: Config, key: PRNGKeyArray) -> Run:
    """A run whose samples have been through the model's stages."""
    run = Run.start(examples, config, key, alone=True, like=model)
    state, read = run.state, steps_on(run.mesh).read
    on_host = jax.device_get(model)
    for stage in map(on_host.stage, range(model.stage_count)):
        observations = read(state, run.spread, stage.probes)
        state = replace(state, shapes=_apply(stage, state.shapes, observations))
    return replace(run, state=replace(state, first_progress=state.first_progress + _FROM_PROGRESS))


def _extended(model: Model, run: Run) -> Run:
    """The run, with the model's stages before its own."""
    state = run.own_state()

    def joined(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        # A linear term is cut or padded to the rank that the others were compressed to.
        fitted = np.zeros((state.done, *old.shape[1:]), old.dtype)
        fitted[:, : new.shape[1]] = new[: state.done, : old.shape[1]]
        return np.concatenate([old, fitted])

    new, linear = state.stages, state.stages.linear
    if linear and model.stages.linear and model.stages.linear.floor is not None:
        new = replace(new, linear=replace(linear, floor=0 * linear.bias + NO_FLOOR))
    stages = jax.tree.map(joined, jax.device_get(model.stages), new)
    return replace(
        run, state=replace(run.state, stages=stages, done=model.stage_count + state.done)
    )


def _finished(model: Model, runs: Sequence[Run]) -> Model:
    """The first run's model, with heads for the whole. Any other runs are its folds."""
    run, *others = (_extended(model, each) for each in runs)
    verdict = Folds([each for each in runs if each.examples.held_out.any()]).verdict()
    tuned = run.finish(verdict or run.verdict(), Folds(others).fits(run.examples.training))
    tuned = replace(
        tuned, detector=model.detector, origin=model.origin, default_starts=model.default_starts
    )
    return judged(tuned, verdict, run.examples)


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
        probes=model.probes,
        depth=model.depth,
        ferns_per_stage=model.ferns_per_stage,
        linear=linear is not None,
        units=0,
        folds=0,
        rarity=0,
        least_samples=min(config.least_samples, 8000),
        # A few images are soon learnt by heart, however many starts each has.
        ridge=_RIDGE,
        shrinkage=_SHRINKAGE,
        first_mixing=_MIXING,
        last_mixing=_MIXING,
    )


@jax.jit
def _apply(stage: Stage, shapes: Shapes, observations: Observations) -> Shapes:
    features, poses = observations
    return moved(shapes, jax.vmap(jax.vmap(stage.respond))(features).step, poses)
