"""From a dataset to crops of one size. This is the only pass over the images."""

import logging
import math
from typing import Any

import numpy as np

from esrjax._base.errors import InputError, listed
from esrjax.cascade.model import Model
from esrjax.data.checks import check_for_training
from esrjax.data.crops import cut_frame
from esrjax.data.dataset import Dataset
from esrjax.data.images import fingerprint
from esrjax.geometry import boxes as box_tools
from esrjax.geometry import frames as frame_tools
from esrjax.geometry.frames import Frames, as_complex
from esrjax.geometry.framing import BoxSource, Framing
from esrjax.inference.locating import BoxChoice, in_order_of, true_frames, usual_source, with_boxes
from esrjax.learning.config import Config
from esrjax.learning.examples import LabelledCrops
from esrjax.training import cluster
from esrjax.training.planning import Plan, with_frames

logger = logging.getLogger(__name__)

_OBJECT_PIXELS = 256
_SMALL_SET = 200  # A larger set gets smaller crops, to keep time and memory in bounds.
_DECOYS = 1000
_CONTEXT = 0.16
# A detector's standard errors: of the centre in frame sizes, and of the log size and the angle.
_SHIFT, _POSE = 0.04, np.array([0.07, 0.15])


def labelled(data: Dataset) -> Dataset:
    """The records that have any landmark, once they are checked."""
    has_points = data.known.sum(axis=1) > 0
    if not has_points.any():
        raise InputError("no record has any landmark labelled.")
    if bare := [name for name, has in zip(data.names, has_points) if not has]:
        logger.warning("Left out for want of any labelled landmark: %s.", listed(bare))
    check_for_training(data := data[has_points] if bare else data)
    return data


def shaken(frames: Frames) -> Frames:
    """True frames, put off by as much as a detector's are."""
    place, pose = np.random.default_rng(0).normal(size=(2, len(frames), 2))
    errors = frame_tools.frames_at(_SHIFT * as_complex(place), np.exp(as_complex(pose * _POSE)))
    return frame_tools.composed(frames, errors)


def framed_for(
    model: Model, data: Dataset, source: BoxChoice | None = None
) -> tuple[Dataset, Frames]:
    """The records and their frames, of the kind that the model was trained from."""
    data = labelled(in_order_of(model, data))
    source = "detector" if model.framing.upright else source or usual_source(model, data)
    if model.framing.upright or (source == "detector" and not model.scheme.is_face):
        data, frames = with_frames(data, true_frames(model, data))
        return data, shaken(frames)
    data = with_boxes(data, source)
    return data, frame_tools.of_boxes(data.boxes)  # type: ignore[arg-type]


def choose_framing(data: Dataset, frames: Frames, config: Config, plan: Plan) -> Framing:
    """A crop with the boxes' proportions, which holds nearly all landmarks and some context."""
    frames, source, scheme = cluster.joined(frames), plan.source, plan.scheme
    points, sizes = (
        frame_tools.to_units(frames, cluster.joined(data.points)),
        frame_tools.sizes(frames),
    )
    reach = np.quantile(np.fmax.reduce(abs(points), axis=1), 0.95, axis=0)
    if upright := plan.frames is not None:
        half = np.maximum(reach + _CONTEXT, 2 * _CONTEXT)
    else:
        boxes = cluster.joined(data.boxes)  # type: ignore[arg-type]
        half_sides = (boxes[:, 2:] - boxes[:, :2]) / sizes[:, None] / 2
        _check_inside(data, abs(points) < 1.5 * half_sides[:, None], source)
        half = np.maximum(np.median(half_sides, axis=0), reach) + 0.04
    box_pixels = config.box_pixels
    if box_pixels is None:
        # A face's landmarks are labelled no more finely than this. Other objects' often are.
        share = np.median(np.ptp(box_tools.around(points).reshape(-1, 2, 2), axis=1).max(axis=1))
        most = _OBJECT_PIXELS / np.clip(share, 0.5, 1) * min(1, (_SMALL_SET / len(frames)) ** 0.25)
        if scheme.is_face:
            most = config.face_pixels / (np.clip(share, 0.25, 1) if source == "image" else 1)
        box_pixels = round(np.clip(np.median(sizes), 48, most))
    width, height = (8 * math.ceil(min(2 * side * box_pixels, 4096) / 8) for side in half)
    return Framing(max(height, 16), max(width, 16), float(box_pixels), source, upright, plan.handed)


def _check_inside(data: Dataset, inside: Any, source: BoxSource) -> None:
    names, placed = cluster.joined(np.array(data.names)), inside.all(axis=2).any(axis=1)
    if astray := [name for name, ok in zip(names, placed) if not ok]:
        what = "image" if source == "image" else "box"
        raise InputError(
            f"all landmarks lie far outside the {what} in {listed(astray)}. Boxes are (left, top, "
            "right, bottom), not (x, y, w, h), and points are pixels of the image as it is now."
        )


def cut_crops(
    data: Dataset, frames: Frames, framing: Framing, rng: np.random.Generator
) -> tuple[LabelledCrops, LabelledCrops, list[str]]:
    """Each record's crop; crops of misplaced boxes, to learn confidence from; and fingerprints."""
    decoy_count = min(_DECOYS, 8 * len(data))
    decoy_of = np.resize(rng.permutation(len(data)), decoy_count)
    astray = frame_tools.composed(frames[decoy_of], _mistakes(decoy_count, framing, rng))

    def blank(count: int) -> LabelledCrops:
        crops = np.empty((count, framing.height, framing.width), np.uint8)
        return LabelledCrops(crops, np.empty((count, data.landmarks, 2), np.float32))

    records, decoys = blank(len(data)), blank(decoy_count)

    def visit(record: int, image: np.ndarray) -> str:
        box_tools.box_in(image, frame_tools.squares(frames[record]))
        jobs = [(records, record, frames[record])]
        jobs += [(decoys, int(i), astray[i]) for i in np.flatnonzero(decoy_of == record)]
        for into, place, frame in jobs:
            crop = cut_frame(image, frame.tolist(), framing)
            into.crops[place] = crop.pixels
            into.truth[place] = framing.to_units(crop.from_image(data.points[record]))
        return fingerprint(image)

    return records, decoys, data.map_images(visit)


def _mistakes(count: int, framing: Framing, rng: np.random.Generator) -> Frames:
    """Wrong frames, in the units of the right one."""
    shifts = np.exp(2j * np.pi * rng.random(count)) * rng.uniform(0.25, 0.9, count)
    frames = frame_tools.frames_at(shifts, np.exp(rng.uniform(-1.2, 0.7, count)))
    if framing.upright:  # The right place, but with head for tail, or the wrong hand.
        frames[::4] = frame_tools.frames_at(np.array(0j), -1)
    if framing.handed:
        frames[1::4] = frames[2::8] = frame_tools.reversed_x(np.eye(2, 3))
    return frames
