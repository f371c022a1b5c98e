"""Telling the user that training has failed, and why."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from esrjax._base.errors import InputError
from esrjax._base.files import PathLike
from esrjax.cascade.model import Model
from esrjax.geometry.similarity import angle, fit_pose
from esrjax.learning import Examples
from esrjax.learning.verdict import Verdict, object_size
from esrjax.models.file import save
from esrjax.training import cluster

logger = logging.getLogger(__name__)

_MOSTLY_ONE_WAY = 0.6  # The length of the mean of the objects' unit directions.


def judged(model: Model, verdict: Verdict | None, examples: Examples) -> Model:
    """The model, with the figures and the likeliest cause if validation's `verdict` is bad."""
    failure = ""
    if verdict and verdict.failed:
        failure = (
            f"Training failed: on held-out photos the landmarks are off by {verdict.error:.1%} of "
            f"the object's size, and the mean shape alone by {verdict.unmoved:.1%}. "
            + " ".join(_causes(examples, np.asarray(model.mean_shape)))
        )
        logger.warning("%s", failure)
    return replace(model, origin=replace(model.origin, failure=failure))


def _causes(examples: Examples, mean_shape: np.ndarray) -> list[str]:
    truth, causes = examples.truth[examples.training], []
    centres = np.nanmean(truth, axis=1, keepdims=True)
    if np.linalg.norm(centres.std(axis=0)) > object_size(examples) / 2:
        causes.append(
            "The object is small and moves about in its frame, so it needs a detector: "
            "leave out `--boxes image` and `--no-detector`."
        )
    angles = angle(fit_pose(mean_shape, np.nan_to_num(truth - centres)))
    if abs(np.exp(1j * angles).mean()) < _MOSTLY_ONE_WAY:
        causes.append(
            "The objects lie at all angles, or their landmarks are in no fixed order. For any "
            "angle, leave out `--boxes image` and `--no-detector`."
        )
    return causes or [
        "The labels may not match the images, as when rows are shuffled or y is reversed: see "
        "`esrjax info DATA --draw check.png`. If they do, label more images, or train more stages "
        "and ferns."
    ]


def save_trained(model: Model, out: PathLike, then: Callable[[], None] = lambda: None) -> None:
    """`save`, except that a model whose training failed never takes another's place."""
    refused = cluster.is_leader() and model.origin.failure and Path(out).exists()
    if cluster.is_leader() and not refused:
        save(model, out)
    then()
    if refused:
        raise InputError(f"training failed, so {out} was left as it was.")
