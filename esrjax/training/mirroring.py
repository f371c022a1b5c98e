"""Deciding whether mirrored images are fair training data."""

import logging

import numpy as np
from jaxtyping import PRNGKeyArray

from esrjax._base.errors import InputError
from esrjax.geometry.framing import Framing
from esrjax.geometry.metrics import known_mean
from esrjax.geometry.schemes import face_scheme
from esrjax.geometry.symmetry import infer_mirror, mirrored
from esrjax.learning.config import Config
from esrjax.training import cluster
from esrjax.training.preparation import Examples
from esrjax.training.run import Run, host_rng
from esrjax.training.validation import hold_out

logger = logging.getLogger(__name__)

_TRIAL = Config.preset("fast", stages=4, ferns_per_stage=40, probes=256, least_samples=3000)
_TRIAL_IMAGES = 200
_CLEAR_GAIN = 0.97


def with_mirror_images(examples: Examples, mirror: np.ndarray) -> Examples:
    return examples + Examples(examples.crops[..., ::-1], mirrored(examples.truth, mirror))


def choose_mirror(
    training: Examples, photos: np.ndarray, framing: Framing, config: Config, *, key: PRNGKeyArray
) -> np.ndarray | None:
    """Each landmark's mirror image, or None to train without mirroring."""
    if config.mirror is False:
        return None
    typical = known_mean(cluster.joined(training.truth), axis=0)
    if scheme := face_scheme(typical):
        return np.array(scheme.mirror)
    mirror = infer_mirror(typical)
    if mirror is None and config.mirror:
        raise InputError("the mean shape is not left-right symmetric, so it cannot be mirrored.")
    if mirror is None or config.mirror:
        return mirror
    return (
        mirror if cluster.leaders(_helps(mirror, training, photos, framing, config, key)) else None
    )


def _helps(
    mirror: np.ndarray,
    examples: Examples,
    photos: np.ndarray,
    framing: Framing,
    config: Config,
    key: PRNGKeyArray,
) -> bool:
    """Symmetric points do not make a symmetric object, so train two small models and compare."""
    rng = host_rng(key)
    chosen = rng.permutation(len(examples))[:_TRIAL_IMAGES]
    examples, held = examples[chosen], hold_out(photos[chosen], 0.3, rng)
    training, held_out = examples[~held], examples[held]
    if not held.any() or not np.isfinite(known_mean(training.truth, axis=0)).all():
        return False
    trial = _TRIAL.replace(blurs=config.blurs)

    def error(examples: Examples) -> float:
        run = Run.start(examples, held_out, framing, trial, key, alone=True)
        *_, (_, run) = run.stages(key)
        return run.progress(trial.stages).validation_error or np.inf

    # Doubling the plain images gives both trials one shape, and one compilation.
    ratio = error(with_mirror_images(training, mirror)) / error(training + training)
    logger.info("Mirroring changed the error of a small trial by %+.0f%%.", 100 * (ratio - 1))
    return ratio < _CLEAR_GAIN
