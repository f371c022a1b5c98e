"""From a dataset to examples, and to a model."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from esrjax._base.errors import check_choice
from esrjax._base.files import PathLike, check_output
from esrjax._base.forking import refuse_in_forked_child
from esrjax._base.keys import host_rng
from esrjax.cascade.model import Model
from esrjax.cascade.origin import Origin
from esrjax.data.dataset import Dataset
from esrjax.data.subsets import Choice, chosen_landmarks
from esrjax.geometry.boxes import follow_the_landmarks
from esrjax.geometry.frames import of_boxes
from esrjax.inference.faces import face_detector_for
from esrjax.inference.locating import BoxChoice
from esrjax.learning import Examples
from esrjax.learning.algorithm import Extractor
from esrjax.learning.config import Config
from esrjax.learning.detection import Scenes
from esrjax.learning.selection import Selection
from esrjax.models.bundled import PATHS, Name
from esrjax.models.file import check_savable
from esrjax.training import cluster, own_detector, preparation
from esrjax.training.checkpoints import Checkpoints, resumed_config
from esrjax.training.detector_run import DetectorRun
from esrjax.training.failure import judged, save_trained
from esrjax.training.folds import Folds
from esrjax.training.memory import check_memory
from esrjax.training.planning import Plan, plan_for, plan_for_part
from esrjax.training.progress import Progress
from esrjax.training.run import Run, validation_error
from esrjax.training.splitting import Split, split_data

logger = logging.getLogger(__name__)

_DETECTORS = "turn", "detector", "detector_steps"  # The settings that a detector alone depends on.
_DETECTOR_KEY = 2**31 - 2  # No stage has this number.


def examples(
    data: Dataset,
    config: Config | None = None,
    *,
    key: PRNGKeyArray | None = None,
    boxes: BoxChoice | None = None,
    terms: str = "",
) -> Examples:
    """Cut a dataset's crops, hold some photos out and augment the rest, for `esrjax.learning`.

    This runs on the host, and is the only pass over the images.

    Args:
        data: Images and their landmarks.
        config: Its `box_pixels`, `validation`, `mirror` and `least_images` matter here.
        key: Decides what is held out, and the augmentation. The default is that of seed 0.
        boxes: How to frame the objects, as for `train`.
        terms: The conditions of use, for the models that are learnt from these examples.

    >>> esrjax.examples(data, config).crops.shape
    (100, 72, 72)
    """
    key = jax.random.key(0) if key is None else key
    config = (config or Config()).replace(folds=0).checked()  # Only `train` cross-validates.
    split, _ = _split(_plan(data, config, boxes), config, key)
    return jax.device_put(_with_origin(split, data, terms))


def scenes(
    data: Dataset, config: Config | None = None, *, boxes: BoxChoice | None = None
) -> Scenes:
    """Reduce a dataset's photos, and find its objects' frames, for `esrjax.learning.detection`.

    Args:
        data: Images and their landmarks. None of them is held out.
        config: Its `turn` and `mirror` matter here.
        boxes: How to frame the objects, as for `train`.

    >>> esrjax.scenes(data)
    Scenes(photos=100, objects=100)
    """
    config = (config or Config()).replace(detector=True).checked()
    return jax.device_put(own_detector.scenes_for(_plan(data, config, boxes), config))


def train(
    data: Dataset,
    config: Config | None = None,
    *,
    key: PRNGKeyArray,
    boxes: BoxChoice | None = None,
    landmarks: Choice | None = None,
    face_detector: Name = "open",
    terms: str = "",
    channels: Extractor | None = None,
    select: Selection | None = None,
    on_stage: Callable[[Progress], None] | None = None,
    on_round: Callable[[int, int], None] | None = None,
    out: PathLike | None = None,
) -> Model:
    """Train a model on all of JAX's devices. On a CPU, one key gives one model.

    If validation shows that training failed, a warning and `model.origin.failure` say why, and the
    model has no confidence in its results.

    Args:
        data: Images and their landmarks.
        config: The settings. The default is the preset `default`.
        key: Decides all that is random.
        boxes: How to frame the objects. By default the data decide: given boxes or the whole
            image where the objects lie the same way in those, and else a detector's frames.
        landmarks: Those to learn, by name or by number from 0, such as `"36-47"`. By default, all.
        face_detector: The bundled model whose detector a model of faces gets.
        terms: The conditions of use, which the model and every copy of it carry.
        channels: A feature extractor of your own: see `learning.init`.
        select: A rule of your own for pairs of probes: see `learning.init`.
        on_stage: Is told of each finished stage.
        on_round: Is told how many of a detector's rounds are finished, and how many there are.
        out: Where to save the model. A run that was interrupted goes on from its last stage, which
            is kept beside that file meanwhile.

    >>> esrjax.train(data, config, key=key).stage_count
    5
    """
    config, checkpoints = (config or Config()).checked(), None
    if out is not None:
        check_output(Path(out), force=True)
        check_savable(channels)
        config = resumed_config(Path(f"{out}.checkpoint"), config)
    plan = _plan(data, config, boxes, landmarks, face_detector)
    split, held = _split(plan, config, key)
    config = config.replace(units=0) if split.is_cross_validated else config
    parts: dict[str, Any] = {"channels": channels, "select": select}
    if out is not None:
        checkpoints = Checkpoints(
            Path(f"{out}.checkpoint"), _identity(plan, split, config, parts, key)
        )
    rows = checkpoints.rows if checkpoints else None
    run = Run.start(_with_origin(split, data, terms), config, key, rows=rows, **parts)
    variants = split.folds(config.folds) if split.is_cross_validated else ()
    rows = len(run.examples.crops)
    folds = Folds([Run.start(examples, config, key, rows=rows, **parts) for examples in variants])
    if checkpoints and checkpoints.done:
        run = replace(run, state=checkpoints.restore(run.state))
        logger.info("Resuming after stage %d.", checkpoints.done)
    fold_stages = folds.stages()
    for _ in range(int(run.state.done)):
        folds = next(fold_stages)

    detector_run = None
    if plan.detector == "own":
        own_scenes = own_detector.scenes_for(plan, config, held)
        schedule = own_detector.settings_for(len(own_scenes.wanted), config)
        detector_run = DetectorRun.start(
            own_scenes, schedule, jax.random.fold_in(key, _DETECTOR_KEY)
        )
    with ThreadPoolExecutor(2) as pool:
        pool.submit(run.compile_finish, folds.room())
        if detector_run:
            pool.submit(detector_run.compile)
        for (run, report), folds in zip(run.stages(), fold_stages):  # noqa: B020
            if checkpoints:
                checkpoints.save(run.state)
            if on_stage:
                error = validation_error(folds.runs) if folds.runs else report.validation_error
                on_stage(Progress.of(int(run.state.done), config.stages, float(error), plan.scheme))

    verdict = run.verdict() if cluster.leaders(split.examples.held_out.any()) else folds.verdict()
    model = run.finish(verdict or run.verdict(), folds.fits(split.examples.training))
    model, error = judged(model, verdict, run.examples), validation_error(folds.runs or [run])
    reached = Progress.of(config.stages, config.stages, error, model.scheme)
    history = [f"{model.origin.history[0].removesuffix('.')}{reached}."]
    model = replace(model, origin=replace(model.origin, history=history))
    if detector_run and not model.origin.failure:
        detector = own_detector.learnt(detector_run, checkpoints, on_round)
        model = own_detector.with_threshold(model, detector, plan.data, held)
        model = own_detector.checked(model, plan.data, held)
    elif plan.detector != "own" and plan.detector != "none":
        model = replace(model, detector=(detector := face_detector_for(model, plan.detector)))
        logger.log(
            logging.WARNING if plan.detector == "research" else logging.INFO,
            "The model has the `%s` face detector, which has terms of its own. %s",
            plan.detector,
            detector.terms,
        )
    if out is not None and checkpoints:
        save_trained(model, out, then=checkpoints.remove)
    return model


def _plan(
    data: Dataset,
    config: Config,
    boxes: BoxChoice | None,
    landmarks: Choice | None = None,
    finder: Name = "open",
) -> Plan:
    refuse_in_forked_child("training")
    check_choice("face_detector", finder, PATHS)
    data = preparation.labelled(data)
    if landmarks is None:
        plan = plan_for(data, config, boxes, finder)
    else:
        chosen = chosen_landmarks(landmarks, data.landmark_names, data.landmarks)
        plan = plan_for_part(data, chosen, config, boxes, finder)
    given = boxes is None and plan.source == "given"
    if given and follow_the_landmarks(data.boxes, data.points):  # type: ignore[arg-type]
        logger.warning(
            "The boxes follow the true landmarks. That flatters the validation error, and the "
            "model will expect boxes as exact. Consider `--boxes detector` or `landmarks`."
        )
    return plan


def _split(plan: Plan, config: Config, key: PRNGKeyArray) -> tuple[Split, np.ndarray]:
    """This process's examples, and which of all the plan's records are held out."""
    data, records = plan.data, cluster.own_records(plan.data)
    if plan.frames is None:
        own = plan.boxed(data[records])
        frames = of_boxes(own.boxes)  # type: ignore[arg-type]
    else:
        own, frames = data[records], preparation.shaken(plan.frames[records])
    framing = preparation.choose_framing(own, frames, config, plan)
    doubled = config.mirror or (config.mirror is None and plan.scheme.is_face)
    check_memory(len(data) * (2 if doubled else 1), data.landmarks, framing, config)
    split = split_data(own, frames, framing, plan.scheme, config, key=key)
    held = cluster.joined(records[split.held]) if plan.detector == "own" else records[:0]
    return split, np.isin(np.arange(len(data)), held)


def _with_origin(split: Split, data: Dataset, terms: str) -> Examples:
    event = f"Trained by esrjax {version('esrjax')} on {split.summary}."
    return replace(
        split.examples, origin=Origin([event], terms, photos=split.photos, format=data.format)
    )


def _identity(
    plan: Plan, split: Split, config: Config, parts: dict[str, Any], key: PRNGKeyArray
) -> dict[str, Any]:
    """Whatever decides a run's result, for its checkpoints."""
    settings = asdict(config.adapted(split.examples.framing))
    return {
        "data": split.digest,
        "settings": {name: value for name, value in settings.items() if name not in _DETECTORS},
        "detector": [settings[name] for name in _DETECTORS] if plan.detector == "own" else None,
        "parts": {name: getattr(p, "__qualname__", repr(p)) for name, p in parts.items() if p}
        or None,
        "seed": int(host_rng(key).integers(2**62)),
        "devices": jax.device_count(),
    }
