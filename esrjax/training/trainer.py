"""From a dataset to a model."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from esrjax._base.errors import InputError
from esrjax._base.files import PathLike, check_output
from esrjax._base.forking import refuse_in_forked_child
from esrjax.cascade.model import Model
from esrjax.cascade.origin import Origin
from esrjax.cascade.stage import Stage, stacked
from esrjax.data.dataset import Dataset
from esrjax.geometry.schemes import face_scheme
from esrjax.inference.locating import BoxChoice, with_boxes
from esrjax.learning.config import Config
from esrjax.learning.verdict import Verdict, explain_failure
from esrjax.models.file import save
from esrjax.training import cluster, preparation
from esrjax.training.calibration import fit_confidence
from esrjax.training.checkpoints import Checkpoints
from esrjax.training.memory import check_memory
from esrjax.training.run import Progress, Run, host_rng, verdict_on
from esrjax.training.splitting import Split, split_data

logger = logging.getLogger(__name__)


def train(
    data: Dataset,
    config: Config | None = None,
    *,
    key: PRNGKeyArray,
    boxes: BoxChoice | None = None,
    terms: str = "",
    on_stage: Callable[[Progress], None] | None = None,
    out: PathLike | None = None,
) -> Model:
    """Train a model on all of JAX's devices. On a CPU, one key gives one model.

    `boxes` says how to frame the objects. It defaults to the given boxes; without those, to the
    detector for faces and to the whole image otherwise. `terms` are the conditions of use, which
    the model and every copy of it carry. `on_stage` is told of each finished stage.

    If validation shows that training failed, a warning and `model.origin.failure` say why, and the
    model has no confidence in its results.

    With `out`, the model is saved there, and a run that was interrupted goes on from its last
    stage, which is kept beside it meanwhile.
    """
    refuse_in_forked_child("training")
    config = (config or Config()).checked()
    if out is not None:
        check_output(Path(out), force=True)
    data = preparation.labelled(data)
    scheme = face_scheme(preparation.typical_shape(data))
    source = preparation.default_box_source(data) if boxes is None else boxes
    own = with_boxes(cluster.share_of(data), source)
    framing = preparation.choose_framing(own, config, "given" if source == "landmarks" else source)
    doubled = config.mirror or (config.mirror is None and scheme)
    check_memory(len(data) * (2 if doubled else 1), data.landmarks, framing, config)
    config = preparation.adapted(config, framing)

    split = split_data(own, framing, config, key=key)
    run = Run.start(split.training, split.held_out, framing, config, key)
    stages: list[Stage] = []
    checkpoints = None
    if out is not None:
        seed = int(host_rng(key).integers(2**62))
        identity = {
            "data": split.digest,
            "settings": asdict(config),
            "seed": seed,
            "devices": run.mesh.size,
        }
        checkpoints = Checkpoints(Path(f"{out}.checkpoint"), identity)
        if checkpoints.done:
            stages, shapes = checkpoints.restore(run.stage_structure(), run.shapes)
            run = replace(run, shapes=shapes)
            logger.info("Resuming after stage %d.", len(stages))
    for stage, run in run.stages(key, done=len(stages)):  # noqa: B020
        stages.append(stage)
        if checkpoints:
            checkpoints.save(stages, run.shapes)
        progress = run.progress(len(stages))
        if on_stage:
            on_stage(progress)

    event = f"Trained by esrjax {version('esrjax')} on {split.summary}{run.progress(len(stages))}."
    origin = Origin([event], terms, asdict(config), list(data.landmark_names), split.photos)
    verdict = verdict_on([run]) or _trial_verdict(run, split, key)
    model = assemble(run, stages, split, verdict, origin, key=key)
    if out is not None and checkpoints:
        save_trained(model, out, then=checkpoints.remove)
    return model


def _trial_verdict(run: Run, split: Split, key: PRNGKeyArray) -> Verdict | None:
    """A set that could spare no photo is trained once more, without a third of them."""
    if not run.config.validation or len(set(split.sources)) < 3:
        return None
    for fold in split.folds(3):
        logger.info("Training again without %d of the records, to check on them.", len(fold[1]))
        trial = Run.start(*fold, run.samples.framing, run.config, key, size=run.size)
        *_, (_, trial) = trial.stages(key)
        return verdict_on([trial])
    return None


def assemble(
    run: Run,
    stages: Sequence[Stage],
    split: Split,
    verdict: Verdict | None,
    origin: Origin,
    *,
    key: PRNGKeyArray,
) -> Model:
    """The model of some stages, with a confidence head."""
    failure = ""
    if verdict and verdict.failed:
        mean = np.asarray(run.samples.mean_shape)
        failure = explain_failure(verdict, split.training.truth, mean, run.samples.framing)
        logger.warning("%s", failure)
    model = Model(
        mean_shape=run.samples.mean_shape,
        starts=run.test_starts,  # type: ignore[arg-type]
        stages=stacked(stages),
        confidence=None,  # type: ignore[arg-type]
        origin_bytes=replace(origin, failure=failure).to_bytes(),  # type: ignore[arg-type]
        framing=run.samples.framing,
        channels=run.samples.channels,
        default_starts=run.config.test_starts,
    )
    model = jax.device_put(model)
    head = fit_confidence(model, split, verdict, host_rng(key, 5))
    return replace(model, confidence=jax.device_put(cluster.leaders(head)))


def save_trained(model: Model, out: PathLike, then: Callable[[], None] = lambda: None) -> None:
    """`save`, except that a model whose training failed never takes another's place."""
    refused = cluster.is_leader() and model.origin.failure and Path(out).exists()
    if cluster.is_leader() and not refused:
        save(model, out)
    then()
    if refused:
        raise InputError(f"training failed, so {out} was left as it was.")
