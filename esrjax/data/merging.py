"""Joining sets of labels, as when corrected predictions are added to the first ones."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from esrjax._base.errors import InputError, listed
from esrjax.data.dataset import Dataset
from esrjax.data.images import as_image, fingerprint
from esrjax.data.landmark_names import name_key
from esrjax.data.subsets import Choice, chosen_landmarks, with_landmarks

logger = logging.getLogger(__name__)


def merge_datasets(*sets: Dataset, landmarks: Choice | None = None) -> Dataset:
    """One dataset. Where several label the same photo, under any file name, the last one counts.

    Landmarks are matched by name where they have names. Boxes are kept only if every set has them.

    Args:
        sets: Labels of the same landmarks, from the oldest to the newest.
        landmarks: Those of the first set that a set with fewer has, as for `train`.

    >>> esrjax.merge_datasets(data[:60], data[50:])
    Dataset(100 records of 7 landmarks)
    """
    first, *others = sets
    if not others:
        return first
    parts, later, empty = list[Dataset](), set[str](), list[Any]()
    for data in reversed([first, *(_in_order_of(first, data, landmarks) for data in others)]):
        photos = np.array(data.map_images(lambda _, image: fingerprint(image)))
        if (kept := ~np.isin(photos, list(later))).any():
            parts.insert(0, data[kept])
        if not kept.all():
            logger.info("Newer labels replace those of %s.", listed(data[~kept].names))
        later.update(photos[data.known.any(axis=1)])
        for image in data.backgrounds:
            if (photo := fingerprint(as_image(image))) not in later:
                empty.append(image)
                later.add(photo)
    if not (boxed := all(data.boxes is not None for data in parts)) and first.boxes is not None:
        logger.warning("Some of the sets have no boxes, so none are used.")

    def joined(field: str, of: Sequence[Dataset] = parts) -> Any:
        return tuple(chain.from_iterable(getattr(data, field) for data in of))

    return replace(
        first,
        **{field: joined(field) for field in ("images", "points", "names", "notes")},
        backgrounds=tuple(empty),
        files=joined("files", sets),
        boxes=joined("boxes") if boxed else None,
    )


def _in_order_of(first: Dataset, data: Dataset, choice: Choice | None) -> Dataset:
    source = data.files[0] if data.files else "a set"
    ours, theirs = (list(map(name_key, each.landmark_names)) for each in (first, data))
    if choice and data.landmarks < first.landmarks:
        choice = data.landmark_names if ours and theirs else choice
        chosen = chosen_landmarks(choice, first.landmark_names, first.landmarks)
        if len(chosen) == data.landmarks:
            points = np.full((len(data), first.landmarks, 2), np.nan)
            points[:, chosen] = data.points
            return replace(
                data, points=points, landmark_names=first.landmark_names, mirror=first.mirror
            )
    if data.landmarks != first.landmarks:
        raise InputError(
            f"{source} has {data.landmarks} landmarks, but the first set has {first.landmarks}."
        )
    if not (ours and theirs):
        return data
    if absent := [name for name in ours if name not in theirs]:
        raise InputError(f"{source} lacks the first set's landmarks {listed(absent)}.")
    return with_landmarks(data, list(map(theirs.index, ours)))
