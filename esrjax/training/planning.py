"""What the data say about how to frame their object, and whether a detector must find it."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from esrjax._base.errors import InputError, check_choice, listed
from esrjax.data.dataset import Dataset
from esrjax.data.images import image_size
from esrjax.data.subsets import with_landmarks
from esrjax.geometry import frames as frame_tools
from esrjax.geometry.frames import Frames
from esrjax.geometry.framing import BoxSource
from esrjax.geometry.schemes import Scheme
from esrjax.inference.locating import BoxChoice, sharing_an_image, with_boxes
from esrjax.learning.config import Config
from esrjax.models.bundled import Name
from esrjax.training.survey import MOST, survey

logger = logging.getLogger(__name__)

# In degrees, from the usual angle, for all but a few of the objects.
_LEANING = 40.0
_ANY_ANGLE = 70.0
_LEAST_TURN = 15.0
_FACE_TURN = 50.0  # As far as the bundled detector was taught.
_STEADY = 0.35  # In object sizes.
_SPECK = 4.0  # In pixels.


@dataclass(frozen=True, eq=False)
class Plan:
    """How a set is to be learnt.

    Attributes:
        data: The records, with the boxes that they are to be framed by, if any.
        scheme: What the landmarks are.
        source: Where the model's boxes come from.
        detector: Which one the model gets.
        frames: Each object's own frame, if the crops are to be upright.
        handed: Whether specimens of both hands occur.
        turn: How far, in degrees, a detector of its own is shown the photos turned.
    """

    data: Dataset
    scheme: Scheme
    source: BoxSource
    detector: Literal["own", "none"] | Name = "none"
    frames: Frames | None = None
    handed: bool = False
    turn: float = _LEAST_TURN

    def boxed(self, records: Dataset) -> Dataset:
        """Faces that have no boxes get those of the detector that the model will have."""
        finder: Name = "research" if self.detector == "research" else "open"
        return with_boxes(records, "detector" if records.boxes is None else "given", finder)


def plan_for(data: Dataset, config: Config, boxes: BoxChoice | None, finder: Name = "open") -> Plan:
    """Objects are turned upright unless their boxes, or their whole images, frame them well."""
    check_choice("boxes", boxes, (*get_args(BoxSource), "landmarks", None))
    if boxes == "image" and (config.turn or config.detector):
        raise InputError("boxes from the whole image cannot go with a detector or with turn.")
    data = with_boxes(data, boxes) if boxes in ("given", "landmarks") else data
    sides = np.array([image_size(image) for image in data.images], float)
    boxed = boxes in ("given", "landmarks") or (boxes is None and _has_boxes(data, sides))
    seen = survey(data, sides, boxed=boxed)
    scheme, free = seen.scheme, config.detector is not False
    handed = bool(seen.flipped.any() or (config.mirror and not (seen.mirror or scheme.is_face)))

    bundled_suits = config.turn <= _FACE_TURN and (seen.lean <= _ANY_ANGLE or not free)
    if scheme.is_face and boxes != "image" and bundled_suits and not config.detector:
        data = data if boxed else replace(data, boxes=None)
        return Plan(data, scheme, "given" if boxed else "detector", finder if free else "none")
    upright = config.turn or boxes == "detector" or (free and (handed or seen.lean > _LEANING))
    if boxed and not upright:
        return Plan(data, scheme, "given", "own" if free else "none")
    sought = config.detector or (free and not _is_steady(data, seen.frames, sides))
    if boxes == "image" or not (upright or sought):
        return Plan(with_boxes(data, "image"), scheme, "image")
    turn = 180.0 if seen.lean > _ANY_ANGLE else max(config.turn, _LEAST_TURN)
    mirror = scheme.mirror if scheme.is_face else () if handed else seen.mirror
    data, frames = with_frames(data, seen.frames)
    detector: Any = "own" if free else "none"
    return Plan(data, replace(scheme, mirror=mirror), "detector", detector, frames, handed, turn)


def plan_for_part(
    data: Dataset, chosen: list[int], config: Config, boxes: BoxChoice | None, finder: Name
) -> Plan:
    """The whole object is framed, as that is what a detector sees. Some landmarks are learnt."""
    plan = plan_for(data, config, boxes, finder)
    part = with_landmarks(plan.boxed(plan.data) if plan.frames is None else plan.data, chosen)
    kept = part.known.any(axis=1)
    frames = None if plan.frames is None else plan.frames[kept]
    return replace(plan, data=part[kept], scheme=plan.scheme.part(chosen), frames=frames)


def with_frames(data: Dataset, frames: Frames) -> tuple[Dataset, Frames]:
    """The records whose landmarks show a frame, and those frames."""
    known = frame_tools.sizes(frames) > _SPECK
    if lacking := [name for name, has in zip(data.names, known) if not has]:
        logger.warning("Left out, as their landmarks show no size or angle: %s.", listed(lacking))
    return data[known], frames[known]


def _has_boxes(data: Dataset, sides: np.ndarray) -> bool:
    """Boxes that only repeat the image's edges, as some converters write them, count as none."""
    if data.boxes is None:
        return False
    return not (np.abs(data.boxes - np.c_[0 * sides, sides] + 0.5) <= 2.5).all()


def _is_steady(data: Dataset, frames: Frames, sides: np.ndarray) -> bool:
    """Whether every image holds one object, in much the same place and at much the same size."""
    if data.backgrounds:
        return False
    images = frame_tools.of_boxes(np.c_[0 * sides, sides])
    places = (frame_tools.centres(frames) - frame_tools.centres(images)) / frame_tools.sizes(images)
    shares = frame_tools.sizes(frames) / frame_tools.sizes(images)
    share = np.nanmedian(shares) if data.landmarks > 1 else 0.5
    strays = np.hypot(
        abs(places - np.nanmean(places)) / share, np.log(shares / np.nanmedian(shares))
    )
    return bool(np.nanquantile(strays, MOST) < _STEADY) and not sharing_an_image(data)
