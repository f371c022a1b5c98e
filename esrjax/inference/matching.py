"""Finding the objects in labelled photos, and pairing them with their records."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from esrjax._base.arrays import known_mean
from esrjax._base.threads import ordered_map
from esrjax.cascade.model import Model
from esrjax.data.dataset import Dataset
from esrjax.data.images import ImageLike, as_image
from esrjax.geometry import frames
from esrjax.inference.finding import Found, find
from esrjax.inference.fitting import Alignment

_MATCH = 0.2  # A fit is of an object if its mean distance is under this share of its length.


@dataclass(frozen=True, eq=False)
class Matches:
    """The `records` that were found, in order, with their fits, and those fits' frames and scores.

    `invented` are the scores of the fits that match no record.
    """

    records: np.ndarray
    alignment: Alignment
    frames: frames.Frames
    scores: np.ndarray
    invented: np.ndarray


def pairs(truth: np.ndarray, found: Found) -> dict[int, int]:
    """For each true shape that is found, its fit. The closest are paired first."""
    distances = known_mean(np.linalg.norm(truth[:, None] - found.alignment.points, axis=3), axis=2)
    lengths = np.array([_length(shape) for shape in truth]).reshape(-1, 1)
    # A lone landmark has no length, so it borrows the frame's.
    shares = distances / np.where(lengths > 0, lengths, frames.sizes(found.frames))
    paired: dict[int, int] = {}
    for _, record, fit in sorted(
        (shares[*at], *at) for at in np.argwhere(shares < _MATCH).tolist()
    ):
        if record not in paired and fit not in paired.values():
            paired[record] = fit
    return paired


def _length(shape: np.ndarray) -> float:
    points = frames.as_complex(shape)
    return float(np.fmax.reduce(abs(points[:, None] - points), axis=None))


def match_all(model: Model, data: Dataset, starts: int | None = None) -> Matches:
    """Search every photo as `align_all` does, those with no object too."""

    def visit(job: tuple[ImageLike, list[int]]) -> tuple[Any, ...]:
        image, own = job
        found = find(model, as_image(image, colour=model.reads_colour), starts=starts)
        paired = pairs(data.points[own], found)
        records, fits = np.array(own, int)[list(paired)], list(paired.values())
        invented = np.delete(found.scores, fits)
        return found.alignment[fits], records, found.frames[fits], found.scores[fits], invented

    jobs = [(data.images[own[0]], own) for own in data.records_by_photo]
    jobs += [(image, []) for image in data.backgrounds]
    fits, *columns = zip(*ordered_map(visit, jobs))
    records, places, scores, invented = map(np.concatenate, columns)
    order = np.argsort(records)
    return Matches(
        records[order], Alignment.joined(fits)[order], places[order], scores[order], invented
    )
