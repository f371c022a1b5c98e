"""From a dataset to examples, and to a model."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from esrjax._base.files import PathLike, check_output
from esrjax._base.forking import refuse_in_forked_child
from esrjax._base.keys import host_rng
from esrjax.cascade.model import Model
from esrjax.cascade.origin import Origin
from esrjax.data.dataset import Dataset
from esrjax.geometry.schemes import guess_scheme
from esrjax.inference.locating import BoxChoice, with_boxes
from esrjax.learning import Examples
from esrjax.learning.algorithm import Extractor
from esrjax.learning.config import Config
from esrjax.learning.selection import Selection
from esrjax.learning.verdict import Verdict
from esrjax.models.file import check_savable
from esrjax.training import cluster, preparation
from esrjax.training.checkpoints import Checkpoints
from esrjax.training.failure import judged, save_trained
from esrjax.training.memory import check_memory
from esrjax.training.progress import Progress
from esrjax.training.run import Run, validation_error
from esrjax.training.splitting import Split, split_data

logger = logging.getLogger(__name__)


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
    split = _split(data, (config or Config()).checked(), key, boxes)
    return jax.device_put(_with_origin(split, terms))


def train(
    data: Dataset,
    config: Config | None = None,
    *,
    key: PRNGKeyArray,
    boxes: BoxChoice | None = None,
    terms: str = "",
    channels: Extractor | None = None,
    select: Selection | None = None,
    on_stage: Callable[[Progress], None] | None = None,
    out: PathLike | None = None,
) -> Model:
    """Train a model on all of JAX's devices. On a CPU, one key gives one model.

    If validation shows that training failed, a warning and `model.origin.failure` say why, and the
    model has no confidence in its results.

    Args:
        data: Images and their landmarks.
        config: The settings. The default is the preset `default`.
        key: Decides all that is random.
        boxes: How to frame the objects. It defaults to the given boxes; without those, to the
            detector for faces and to the whole image otherwise.
        terms: The conditions of use, which the model and every copy of it carry.
        channels: A feature extractor of your own: see `learning.init`.
        select: A rule of your own for pairs of probes: see `learning.init`.
        on_stage: Is told of each finished stage.
        out: Where to save the model. A run that was interrupted goes on from its last stage, which
            is kept beside that file meanwhile.

    >>> esrjax.train(data, config, key=key).stage_count
    5
    """
    config = (config or Config()).checked()
    if out is not None:
        check_output(Path(out), force=True)
        check_savable(channels)
    split = _split(data, config, key, boxes)
    parts: dict[str, Any] = {"channels": channels, "select": select}
    checkpoints = None
    if out is not None:
        identity = {
            "data": split.digest,
            "settings": asdict(config.adapted(split.examples.framing)),
            "parts": {name: getattr(p, "__qualname__", repr(p)) for name, p in parts.items() if p}
            or None,
            "seed": int(host_rng(key).integers(2**62)),
            "devices": jax.device_count(),
        }
        checkpoints = Checkpoints(Path(f"{out}.checkpoint"), identity)
    rows = checkpoints.rows if checkpoints else None
    run = Run.start(_with_origin(split, terms), config, key, rows=rows, **parts)
    if checkpoints and checkpoints.done:
        run = replace(run, state=checkpoints.restore(run.state))
        logger.info("Resuming after stage %d.", checkpoints.done)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(run.compile_finish)
        for run, report in run.stages():  # noqa: B020
            if checkpoints:
                checkpoints.save(run.state)
            if on_stage:
                error, scheme = float(report.validation_error), split.examples.scheme
                on_stage(Progress.of(int(run.state.done), config.stages, error, scheme))

    validated = cluster.leaders(split.examples.held_out.any())
    verdict = run.verdict() if validated else _trial_verdict(run, split, key, parts)
    model = judged(run.finish(verdict or run.verdict()), verdict, run.examples)
    reached = Progress.of(config.stages, config.stages, validation_error([run]), model.scheme)
    history = [f"{model.origin.history[0].removesuffix('.')}{reached}."]
    model = replace(model, origin=replace(model.origin, history=history))
    if out is not None and checkpoints:
        save_trained(model, out, then=checkpoints.remove)
    return model


def _split(data: Dataset, config: Config, key: PRNGKeyArray, boxes: BoxChoice | None) -> Split:
    refuse_in_forked_child("training")
    data = preparation.labelled(data)
    scheme = guess_scheme(preparation.typical_shape(data), data.landmark_names)
    scheme = replace(scheme, mirror=scheme.mirror or data.mirror)
    source = preparation.default_box_source(data, scheme) if boxes is None else boxes
    own = with_boxes(cluster.share_of(data), source)
    framing = preparation.choose_framing(
        own, config, "given" if source == "landmarks" else source, scheme
    )
    doubled = config.mirror or (config.mirror is None and scheme.is_face)
    check_memory(len(data) * (2 if doubled else 1), data.landmarks, framing, config)
    return split_data(own, framing, scheme, config, key=key)


def _with_origin(split: Split, terms: str) -> Examples:
    event = f"Trained by esrjax {version('esrjax')} on {split.summary}."
    return replace(split.examples, origin=Origin([event], terms, photos=split.photos))


def _trial_verdict(
    run: Run, split: Split, key: PRNGKeyArray, parts: dict[str, Any]
) -> Verdict | None:
    """A set that could spare no photo is trained once more, without a third of them."""
    if not run.config.validation or len(set(split.sources)) < 3:
        return None
    for fold in split.folds(3):
        logger.info(
            "Training again without %d of the records, to check on them.", fold.held_out.sum()
        )
        *_, (trial, _) = Run.start(
            fold, run.config, key, rows=len(run.examples.crops), **parts
        ).stages()
        return trial.verdict()
    return None
