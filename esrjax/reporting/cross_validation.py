"""The error of a way of training, measured on every record by a model that never saw it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from esrjax._base.errors import InputError
from esrjax._base.keys import host_rng
from esrjax.data import checks
from esrjax.data.dataset import Dataset
from esrjax.data.images import fingerprint
from esrjax.data.scales import scale_of
from esrjax.data.subsets import Choice
from esrjax.inference.fitting import Alignment
from esrjax.inference.locating import BoxChoice
from esrjax.learning.config import Config
from esrjax.reporting.evaluation import Evaluation, NothingFound, evaluate
from esrjax.training.preparation import labelled
from esrjax.training.trainer import train
from esrjax.training.validation import photo_keys, source_photos

logger = logging.getLogger(__name__)


def cross_validate(
    data: Dataset,
    config: Config | None = None,
    *,
    key: PRNGKeyArray,
    folds: int = 5,
    boxes: BoxChoice | None = None,
    landmarks: Choice | None = None,
    **measuring: Any,
) -> Evaluation:
    """Train once without each fold, detector and all, and evaluate on that fold.

    The records of one photo stay together. The result's `suspects()` are usually slips.

    Args:
        data: Images and their landmarks.
        config: The settings, as for `train`.
        key: Decides the folds, and all that is random in training.
        folds: How many parts to cut the photos into.
        boxes: As for `train`.
        landmarks: As for `train`.
        measuring: `normaliser`, `limit`, `starts` and `scale`, as for `evaluate`.

    >>> len(esrjax.cross_validate(data, config, key=key, folds=2).errors)
    100
    """
    data, config = labelled(data), (config or Config()).replace(validation=0).checked()
    scale_of({}, measuring.get("scale"))
    photos = source_photos(photo_keys(data, data.map_images(lambda _, image: fingerprint(image))))
    distinct, photos = np.unique(photos, return_inverse=True)
    if not 2 <= folds <= len(distinct):
        raise InputError(f"folds must be from 2 to the {len(distinct)} photos here, not {folds}.")
    fold_of, parts = host_rng(key, 7).permutation(len(distinct))[photos] % folds, []
    missed = 0
    for fold in range(folds):
        logger.info("Fold %d of %d.", fold + 1, folds)
        with _without_remarks_on_labels():
            model = train(data[fold_of != fold], config, key=key, boxes=boxes, landmarks=landmarks)
        spared = replace(data[fold_of == fold], backgrounds=())
        if model.origin.failure:
            raise InputError(
                f"training failed without fold {fold + 1}, so there is no error to give."
            )
        try:
            parts.append(evaluate(model, spared, boxes=boxes, **measuring))
        except NothingFound:
            missed += len(spared)
    if not parts:
        raise NothingFound("the models find none of the objects that they have not seen.")
    whole = _joined(parts)
    return replace(whole, missed=(whole.missed or 0) + missed) if missed else whole


@contextmanager
def _without_remarks_on_labels() -> Iterator[None]:
    """They have been made once, of the whole set."""
    checks.logger.addFilter(silence := lambda _: False)
    try:
        yield
    finally:
        checks.logger.removeFilter(silence)


def _joined(parts: list[Evaluation]) -> Evaluation:
    def total(name: str) -> Any:
        counts = [count for part in parts if (count := getattr(part, name)) is not None]
        return sum(counts) if counts else None

    fields = ["images", "points", "names", "notes"] + ["boxes"] * all(
        p.data.boxes is not None for p in parts
    )
    records: Any = {
        name: [x for part in parts for x in getattr(part.data, name)] for name in fields
    }
    return replace(
        parts[0],
        data=replace(parts[0].data, **{"boxes": None} | records),
        result=Alignment.joined([part.result for part in parts]),
        landmark_errors=np.concatenate([part.landmark_errors for part in parts]),
        **{name: total(name) for name in ("trained_on", "left_out", "missed", "invented")},
    )
