"""Deciding whether mirrored images are fair training data."""

import logging

import numpy as np
from jaxtyping import PRNGKeyArray

from esrjax._base.arrays import known_mean
from esrjax._base.errors import InputError
from esrjax._base.keys import host_rng
from esrjax.geometry.framing import Framing
from esrjax.geometry.schemes import Scheme
from esrjax.geometry.symmetry import infer_mirror, mirrored
from esrjax.learning.config import Config
from esrjax.learning.examples import Examples, LabelledCrops
from esrjax.training import cluster
from esrjax.training.run import Run
from esrjax.training.validation import hold_out

logger = logging.getLogger(__name__)

_TRIAL = Config.preset("fast", stages=4, ferns_per_stage=40, probes=256, least_samples=3000)
_TRIAL_IMAGES = 200
_CLEAR_GAIN = 0.97


def with_mirror_images(records: LabelledCrops, mirror: tuple[int, ...]) -> LabelledCrops:
    return records + LabelledCrops(records.crops[..., ::-1], mirrored(records.truth, mirror))


def choose_mirror(
    training: LabelledCrops,
    photos: np.ndarray,
    framing: Framing,
    scheme: Scheme,
    config: Config,
    *,
    key: PRNGKeyArray,
) -> tuple[int, ...]:
    """Each landmark's mirror image, or nothing to train without mirroring."""
    if config.mirror is False or framing.handed:
        return ()
    if scheme.is_face:  # Of one side alone, the mirror images would be other landmarks.
        return scheme.mirror
    # Tools write partners by default, so those that the data gives go to a trial like any others.
    mirror = scheme.mirror or infer_mirror(known_mean(cluster.joined(training.truth), axis=0))
    if not mirror and config.mirror:
        raise InputError("the mean shape is not left-right symmetric, so it cannot be mirrored.")
    if not mirror or config.mirror:
        return mirror
    return mirror if cluster.leaders(_helps(mirror, training, photos, framing, config, key)) else ()


def _helps(
    mirror: tuple[int, ...],
    records: LabelledCrops,
    photos: np.ndarray,
    framing: Framing,
    config: Config,
    key: PRNGKeyArray,
) -> bool:
    """Symmetric points do not make a symmetric object, so train two small models and compare."""
    rng = host_rng(key)
    chosen = rng.permutation(len(records))[:_TRIAL_IMAGES]
    records, held = records[chosen], hold_out(photos[chosen], 0.3, rng)
    training, held_out = records[~held], records[held]
    if not held.any() or not np.isfinite(known_mean(training.truth, axis=0)).all():
        return False
    trial = _TRIAL.replace(blurs=config.blurs)

    def error(records: LabelledCrops) -> float:
        examples = Examples.of(records, held_out, framing, Scheme())
        *_, (_, report) = Run.start(examples, trial, key, alone=True).stages()
        return float(report.validation_error)

    # Doubling the plain images gives both trials one shape, and one compilation.
    ratio = error(with_mirror_images(training, mirror)) / error(training + training)
    logger.info("Mirroring changed the error of a small trial by %+.0f%%.", 100 * (ratio - 1))
    return ratio < _CLEAR_GAIN
