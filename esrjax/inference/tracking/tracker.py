"""Following several objects, and finding them again."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from esrjax._base.compilation import compile_for_one_crop
from esrjax._base.errors import InputError
from esrjax._base.forking import refuse_in_forked_child
from esrjax.cascade.model import Model
from esrjax.data.images import ImageLike, as_image
from esrjax.geometry.boxes import BoxLike, as_box, centres, moved, overlaps, sizes
from esrjax.inference.alignment import align_batch, at_hand, crop
from esrjax.inference.locating import find_boxes
from esrjax.inference.tracking.identity import MEMORY_FRAMES, Sighting, inherited_numbers
from esrjax.inference.tracking.step import Track, track_step
from esrjax.models.bundled import pretrained

_LOST = 0.1
_SURE = 0.5
_SAME_OBJECT = 0.4
_RETRY_EVERY = 3
_AROUND = 0.3 * np.array([(x, y) for x in (0, -1, 1) for y in (0, -1, 1)])


@dataclass(frozen=True, eq=False)
class Tracked:
    """An object in one frame. Its `id` stays the same from frame to frame."""

    id: int
    box: Float[np.ndarray, " 4"]
    points: Float[np.ndarray, "landmarks 2"]
    confidence: float


@cache
def _stepper() -> Any:
    return compile_for_one_crop(track_step)


class Tracker:
    """Feed `update` the frames of one video, in order.

    The detector runs every few frames while an object is missing, and otherwise every
    `detect_every` frames for newcomers.

    Args:
        model: By default, the bundled one.
        detect_every: The most frames between two searches.
        smallest: The least face width in pixels. By default, a thirteenth of the frame's size.

    >>> tracker = esrjax.Tracker()
    >>> [[face.id for face in tracker.update(portrait())] for frame in range(2)]
    [[0], [0]]
    """

    def __init__(
        self, model: Model | None = None, *, detect_every: int = 45, smallest: float | None = None
    ) -> None:
        if detect_every < 1:
            raise InputError(f"detect_every must be at least 1, not {detect_every}.")
        self.model = pretrained() if model is None else model
        self.detect_every, self.smallest = detect_every, smallest
        self._mean = np.asarray(self.model.mean_shape)
        self._followed: dict[int, Sighting] = {}
        self._lost: dict[int, Sighting] = {}
        self._frame, self._numbered, self._most_at_once, self._given_boxes = -1, 0, 1, False

    def update(self, frame: ImageLike, boxes: Sequence[BoxLike] | None = None) -> list[Tracked]:
        """The objects in the next frame. Given `boxes`, it follows those and takes on no others."""
        refuse_in_forked_child("tracking")
        image = as_image(frame)
        self._frame += 1
        self._given_boxes |= boxes is not None
        self._follow(image)
        if boxes is not None:
            self._adopt(self._sightings(image, boxes, _LOST), newcomers=True)
        elif self._search_is_due():
            self._adopt(self._search(image), newcomers=not self._given_boxes)
        self._most_at_once = max(self._most_at_once, len(self._followed))
        return [
            Tracked(
                number, seen.box, np.asarray(seen.track.points, float), float(seen.track.confidence)
            )
            for number, seen in sorted(self._followed.items())
        ]

    def _follow(self, image: np.ndarray) -> None:
        before, self._followed = self._followed, {}
        for number, last in sorted(before.items()):
            if _shows(image, last.box):
                seen = self._stepped(image, last.track, last.box)
                if seen.track.confidence > _LOST and _is_apart(seen, self._followed.values()):
                    self._followed[number] = seen
                    continue
            self._lost[number] = last
        if not self._given_boxes:  # An object that was pointed out is never given up.
            self._lost = {
                n: last
                for n, last in self._lost.items()
                if self._frame - last.frame <= MEMORY_FRAMES
            }

    def _stepped(self, image: np.ndarray, track: Track, box: np.ndarray) -> Sighting:
        cut = crop(self.model, image, box)
        corner = np.array(cut.corner, np.float32)
        track = jax.device_get(_stepper()(at_hand(self.model), track, cut.pixels, corner, cut.step))
        return Sighting(self._frame, self._box_of(np.asarray(track.points), box), track)

    def _search_is_due(self) -> bool:
        if not self._followed or any(
            self._frame - last.frame <= _RETRY_EVERY for last in self._lost.values()
        ):
            return True
        missing = self._lost or len(self._followed) < self._most_at_once
        return self._frame % self.detect_every == 0 or bool(
            missing and self._frame % _RETRY_EVERY == 0
        )

    def _search(self, image: np.ndarray) -> list[Sighting]:
        found = []
        if not self._given_boxes or (self._lost and self.model.scheme.is_face):
            usual = max(32, math.sqrt(image.shape[0] * image.shape[1]) / 13)
            found = self._sightings(
                image, find_boxes(self.model, image, self.smallest or usual), _LOST
            )
        for last in self._lost.values() if self._given_boxes else ():
            nearby = moved(last.box[None], _AROUND, np.ones(len(_AROUND)))
            found += self._sightings(image, [box for box in nearby if _shows(image, box)], _SURE)
        return found

    def _sightings(
        self, image: np.ndarray, boxes: Sequence[BoxLike] | np.ndarray, least: float
    ) -> list[Sighting]:
        """Fresh tracks, from those of the boxes whose fit has more than the `least` confidence."""
        found = align_batch(self.model, [image] * len(boxes), boxes)
        sightings = []
        for points, confidence, box in zip(found.points.astype("f4"), found.confidence, boxes):
            if confidence > least:
                box = self._box_of(points, np.array(as_box(box)))
                track = Track.at(points, np.float32(confidence))  # type: ignore[arg-type]
                sightings.append(
                    self._stepped(image, track, box)
                    if _shows(image, box)
                    else Sighting(self._frame, box, track)
                )
        return sightings

    def _adopt(self, sightings: list[Sighting], *, newcomers: bool) -> None:
        fresh: list[Sighting] = []
        for seen in sightings:
            if _is_apart(seen, [*self._followed.values(), *fresh]):
                fresh.append(seen)
        for seen, number in zip(fresh, inherited_numbers(fresh, self._lost)):
            if number is None and newcomers:
                number, self._numbered = self._numbered, self._numbered + 1
            if number is not None:
                self._lost.pop(number, None)
                self._followed[number] = seen

    def _box_of(self, points: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The box in which the mean shape would lie where `points` do."""
        spread = self._mean.var(axis=0).sum()
        size = np.sqrt(points.var(axis=0).sum() / spread) if spread > 1e-3 else sizes(last)
        centre = points.mean(axis=0) - size * self._mean.mean(axis=0)
        return np.r_[centre - size / 2, centre + size / 2]


def _shows(image: np.ndarray, box: np.ndarray) -> bool:
    centre = centres(box)
    return bool(sizes(box) > 4 and (centre >= 0).all() and (centre < image.shape[1::-1]).all())


def _is_apart(seen: Sighting, others: Iterable[Sighting]) -> bool:
    return not any(overlaps(other.box, seen.box) > _SAME_OBJECT for other in others)
