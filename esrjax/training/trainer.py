"""From a dataset to a model."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.metadata import version

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from esrjax.cascade.framing import BoxSource
from esrjax.cascade.model import Model
from esrjax.cascade.origin import Origin
from esrjax.data.dataset import Dataset
from esrjax.errors import InputError
from esrjax.faces.schemes import face_scheme
from esrjax.locating import with_boxes
from esrjax.metrics import Normaliser, mean_error, usual_normaliser
from esrjax.training import preparation
from esrjax.training.cascade import held_out_fits, host_rng, initialise, train_stages
from esrjax.training.confidence import fit_confidence
from esrjax.training.config import Config
from esrjax.training.mirroring import choose_mirror, with_mirror_images
from esrjax.training.validation import hold_out, source_photos

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    """The state of training after `stage` of `stages`. The error needs held-out photos."""

    stage: int
    stages: int
    validation_error: float | None
    normaliser: Normaliser


def train(
    data: Dataset,
    config: Config | None = None,
    *,
    key: PRNGKeyArray,
    boxes: BoxSource | None = None,
    terms: str = "",
    on_stage: Callable[[Progress], None] | None = None,
) -> Model:
    """Train a model. On a CPU, the same data, config and key give the same model.

    `boxes` says how to frame the objects. It defaults to the given boxes; without those, to the
    detector for faces and to the whole image otherwise. `terms` are the conditions of use, which
    the model and every copy of it carry. `on_stage` is told of each finished stage.
    """
    config = (config or Config()).checked()
    rng = host_rng(key)
    data = preparation.labelled(data)
    scheme = face_scheme(preparation.typical_shape(data))
    source = boxes or preparation.default_box_source(data)
    data = with_boxes(data, source)
    framing = preparation.choose_framing(data, config, source)
    examples, decoys, fingerprints = preparation.cut_examples(data, framing, rng)

    photos = source_photos(data, fingerprints)
    held = hold_out(photos, config.validation, rng)
    if not data.known[~held].any(axis=0).all():
        raise InputError("a landmark is labelled only in held-out photos. Set validation to 0.")
    training, held_out = examples[~held], examples[held]
    mirror = choose_mirror(training, photos[~held], framing, config, key=key)
    if mirror is not None:
        training = with_mirror_images(training, mirror)
    summary = (
        f"{(~held).sum():,} records{'' if mirror is None else ' and their mirror images'}, "
        f"with {held.sum():,} held out"
    )
    logger.info("Training on %s.", summary)

    samples, shapes, starts = initialise(training, held_out, framing, config, rng)
    stages, error, normaliser = [], None, usual_normaliser(scheme)
    for stage, moved in train_stages(samples, shapes, config, key=key):
        stages.append(jax.device_get(stage))
        if held.any():
            error = mean_error(held_out_fits(moved, len(held_out), config), held_out.truth, scheme)
        if on_stage:
            on_stage(Progress(len(stages), config.stages, error, normaliser))

    if error is not None:
        summary += f"; validation error {error:.2f}% ({normaliser})"
    origin = Origin(
        history=[f"Trained by esrjax {version('esrjax')} on {summary}."],
        terms=terms,
        config=asdict(config),
        landmark_names=list(data.landmark_names),
        photos=" ".join(sorted({photo for photo, out in zip(fingerprints, held) if not out})),
    )
    model = Model(
        mean_shape=samples.mean_shape,
        starts=starts,  # type: ignore[arg-type]
        stages=jax.tree.map(lambda *arrays: np.stack(arrays), *stages),
        confidence=None,  # type: ignore[arg-type]
        origin_bytes=origin.to_bytes(),  # type: ignore[arg-type]
        framing=framing,
        channels=samples.channels,
        default_starts=config.test_starts,
    )
    return fit_confidence(jax.device_put(model), training, held_out, decoys, rng)
