"""From a dataset to crops of one size. This is the only pass over the images."""

import logging
import math

import numpy as np

from esrjax._base.arrays import known_mean
from esrjax._base.errors import InputError, listed
from esrjax.data.checks import check_for_training
from esrjax.data.crops import cut
from esrjax.data.dataset import Dataset
from esrjax.data.images import fingerprint
from esrjax.geometry import boxes as box_tools
from esrjax.geometry.framing import BoxSource, Framing
from esrjax.geometry.schemes import Scheme
from esrjax.geometry.similarity import normalised
from esrjax.learning.config import FACE_PIXELS, Config
from esrjax.learning.examples import LabelledCrops
from esrjax.training import cluster

logger = logging.getLogger(__name__)

_OBJECT_PIXELS = 256
_SMALL_SET = 200  # A larger set gets smaller crops, to keep time and memory in bounds.
_DECOYS = 1000


def labelled(data: Dataset) -> Dataset:
    """The records that have any landmark, once they are checked."""
    has_points = data.known.sum(axis=1) > 0
    if not has_points.any():
        raise InputError("no record has any landmark labelled.")
    if bare := [name for name, has in zip(data.names, has_points) if not has]:
        logger.warning("Left out for want of any labelled landmark: %s.", listed(bare))
    check_for_training(data := data[has_points] if bare else data)
    return data


def typical_shape(data: Dataset) -> np.ndarray:
    """The plain average of the shapes, each centred and scaled to one size."""
    if never := [str(i) for i in np.flatnonzero(~data.known.any(axis=0))]:
        raise InputError(f"no record has landmark {listed(never)}, counting from 0. Remove it.")
    return known_mean(normalised(data.points), axis=0)


def default_box_source(data: Dataset, scheme: Scheme) -> BoxSource:
    """Boxes that only repeat the image's edges, as some converters write them, count as none."""
    if data.boxes is None:
        return "detector" if scheme.is_face else "image"
    if (np.abs(data.boxes[:, :2]) <= 1.5).all():
        edges = np.array(data.map_images(lambda _, image: box_tools.whole(image)))
        if (np.abs(data.boxes - edges) <= 2.5).all():
            return "image"
    if box_tools.follow_the_landmarks(data.boxes, data.points):
        logger.warning(
            "The boxes follow the true landmarks. That flatters the validation error, and the "
            "model will expect boxes as exact. Consider `--boxes image`, `detector` or `landmarks`."
        )
    return "given"


def choose_framing(data: Dataset, config: Config, source: BoxSource, scheme: Scheme) -> Framing:
    """A crop with the boxes' proportions, which holds nearly all landmarks and some context."""
    assert data.boxes is not None
    boxes, points = cluster.joined(data.boxes), cluster.joined(data.points)
    sizes = box_tools.sizes(boxes)
    half_sides = (boxes[:, 2:] - boxes[:, :2]) / sizes[:, None] / 2
    offsets = np.abs(points - box_tools.centres(boxes)[:, None]) / sizes[:, None, None]
    inside = (offsets < 1.5 * half_sides[:, None]).all(axis=2).any(axis=1)
    if astray := [name for name, ok in zip(cluster.joined(np.array(data.names)), inside) if not ok]:
        what = "image" if source == "image" else "box"
        raise InputError(
            f"all landmarks lie far outside the {what} in {listed(astray)}. Boxes are (left, top, "
            "right, bottom), not (x, y, w, h), and points are pixels of the image as it is now."
        )
    reach = np.quantile(np.fmax.reduce(offsets, axis=1), 0.95, axis=0)
    half = np.maximum(np.median(half_sides, axis=0), reach) + 0.04
    box_pixels = config.box_pixels
    if box_pixels is None:
        # A face's landmarks are labelled no more finely than this. Other objects' often are.
        share = np.median(
            np.ptp(box_tools.around(points).reshape(-1, 2, 2), axis=1).max(axis=1) / sizes
        )
        most = _OBJECT_PIXELS / np.clip(share, 0.5, 1) * min(1, (_SMALL_SET / len(boxes)) ** 0.25)
        if scheme.is_face:
            most = FACE_PIXELS / (np.clip(share, 0.25, 1) if source == "image" else 1)
        box_pixels = round(np.clip(np.median(sizes), 48, most))
    width, height = (8 * math.ceil(min(2 * side * box_pixels, 4096) / 8) for side in half)
    return Framing(max(height, 16), max(width, 16), float(box_pixels), source)


def cut_crops(
    data: Dataset, framing: Framing, rng: np.random.Generator
) -> tuple[LabelledCrops, LabelledCrops, list[str]]:
    """Each record's crop; crops of misplaced boxes, to learn confidence from; and fingerprints."""
    boxes = data.boxes
    assert boxes is not None
    decoy_count = min(_DECOYS, 8 * len(data))
    decoy_of = np.resize(rng.permutation(len(data)), decoy_count)
    direction = np.exp(2j * np.pi * rng.random(decoy_count))[:, None].view(float)
    shifts = direction * rng.uniform(0.25, 0.9, (decoy_count, 1))
    decoy_boxes = box_tools.moved(
        boxes[decoy_of], shifts, np.exp(rng.uniform(-1.2, 0.7, decoy_count))
    )

    def blank(count: int) -> LabelledCrops:
        crops = np.empty((count, framing.height, framing.width), np.uint8)
        return LabelledCrops(crops, np.empty((count, data.landmarks, 2), np.float32))

    records, decoys = blank(len(data)), blank(decoy_count)

    def visit(record: int, image: np.ndarray) -> str:
        jobs = [(records, record, box_tools.box_in(image, boxes[record]))]
        jobs += [
            (decoys, int(i), tuple(decoy_boxes[i])) for i in np.flatnonzero(decoy_of == record)
        ]
        for into, place, box in jobs:
            crop = cut(image, box, framing)
            into.crops[place] = crop.pixels
            into.truth[place] = framing.to_units(crop.from_image(data.points[record]))
        return fingerprint(image)

    return records, decoys, data.map_images(visit)
