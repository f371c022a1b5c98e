"""Following several objects, and finding them again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from esrjax.alignment import align_batch, crop
from esrjax.cascade.model import Model
from esrjax.compilation import compile_for_crops
from esrjax.data.boxes import BoxLike, as_box, centres, overlaps, sizes
from esrjax.data.images import ImageLike, load
from esrjax.errors import InputError
from esrjax.faces.bundled import pretrained
from esrjax.locating import find_boxes
from esrjax.tracking.step import Track, track_step

_LOST = 0.1
_SAME_OBJECT = 0.4
_MEMORY_FRAMES = 60  # A lost object keeps its number this long.
_RETRY_EVERY = 3


@dataclass(frozen=True, eq=False)
class Tracked:
    """An object in one frame. Its `id` stays the same from frame to frame."""

    id: int
    box: Float[np.ndarray, " 4"]
    points: Float[np.ndarray, "landmarks 2"]
    confidence: float


@cache
def _stepper() -> Any:
    return compile_for_crops(track_step)


class Tracker:
    """Feed `update` the frames of one video, in order.

    The detector runs when an object is lost, and every `detect_every` frames for newcomers.
    `smallest` is the least face width in pixels; by default a thirteenth of the frame's size.
    """

    def __init__(
        self, model: Model | None = None, *, detect_every: int = 45, smallest: float | None = None
    ) -> None:
        if detect_every < 1:
            raise InputError(f"detect_every must be at least 1, not {detect_every}.")
        self.model = pretrained() if model is None else model
        self.detect_every, self.smallest = detect_every, smallest
        self._mean = np.asarray(self.model.mean_shape)
        self._tracks: dict[int, tuple[Track, np.ndarray]] = {}
        self._lost: dict[int, tuple[int, np.ndarray]] = {}  # The frame when lost, and the box.
        self._frame, self._numbered, self._given_boxes = -1, 0, False

    def update(self, frame: ImageLike, boxes: Sequence[BoxLike] | None = None) -> list[Tracked]:
        """The objects in the next frame. Given `boxes`, it follows those and detects no others."""
        image = load(frame)
        self._frame += 1
        self._given_boxes |= boxes is not None
        self._follow(image)
        waits = [self._frame - when for when, _ in self._lost.values()]
        due = self._frame % self.detect_every == 0 or not self._tracks
        if boxes is not None or due or any(wait % _RETRY_EVERY == 0 or wait < 3 for wait in waits):
            self._adopt(image, self._search(image) if boxes is None else boxes)
        return [
            Tracked(number, box, np.asarray(track.points, float), float(track.confidence))
            for number, (track, box) in sorted(self._tracks.items())
        ]

    def _follow(self, image: np.ndarray) -> None:
        self._lost = {n: v for n, v in self._lost.items() if self._frame - v[0] < _MEMORY_FRAMES}
        before, self._tracks = self._tracks, {}
        for number, (track, box) in sorted(before.items()):
            if _shows(image, box):
                cut = crop(self.model, image, box)
                corner = np.array(cut.corner, np.float32)
                track = jax.device_get(_stepper()(self.model, track, cut.pixels, corner, cut.step))
                if self._keep(number, track, box):
                    continue
            self._lost[number] = self._frame, box

    def _keep(self, number: int, track: Track, box: np.ndarray) -> bool:
        box = self._box_of(np.asarray(track.points), box)
        others = np.reshape([other for _, other in self._tracks.values()], (-1, 4))
        if not track.confidence > _LOST or (overlaps(others, box) > _SAME_OBJECT).any():
            return False
        self._tracks[number] = track, box
        return True

    def _search(self, image: np.ndarray) -> Sequence[BoxLike]:
        if self._given_boxes:
            return [box for _, box in self._lost.values() if _shows(image, box)]
        usual = max(32, math.sqrt(image.shape[0] * image.shape[1]) / 13)
        return list(find_boxes(self.model, image, self.smallest or usual))

    def _adopt(self, image: np.ndarray, boxes: Sequence[BoxLike]) -> None:
        """Start a track for each new object, under the number of the nearest that was lost."""
        from scipy.optimize import linear_sum_assignment

        found = align_batch(self.model, [image] * len(boxes), boxes)
        fresh: list[int] = []  # They go by negative numbers until they have their own.
        for points, confidence, box in zip(found.points.astype("f4"), found.confidence, boxes):
            draft = -1 - len(fresh)
            if self._keep(draft, Track.at(points, np.float32(confidence)), np.array(as_box(box))):  # type: ignore[arg-type]
                fresh.append(draft)
        lost = list(self._lost)
        old = np.reshape([self._lost[number][1] for number in lost], (-1, 4))
        new = np.reshape([self._tracks[draft][1] for draft in fresh], (-1, 4))
        pairs = linear_sum_assignment(((centres(new)[:, None] - centres(old)) ** 2).sum(axis=2))
        inherited = {fresh[row]: lost[column] for row, column in zip(*pairs)}
        for draft in fresh:
            if (number := inherited.get(draft)) is None:
                number, self._numbered = self._numbered, self._numbered + 1
            self._lost.pop(number, None)
            self._tracks[number] = self._tracks.pop(draft)

    def _box_of(self, points: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The box in which the mean shape would lie where `points` do."""
        spread = self._mean.var(axis=0).sum()
        size = np.sqrt(points.var(axis=0).sum() / spread) if spread > 1e-3 else sizes(last)
        centre = points.mean(axis=0) - size * self._mean.mean(axis=0)
        return np.r_[centre - size / 2, centre + size / 2]


def _shows(image: np.ndarray, box: np.ndarray) -> bool:
    centre = centres(box)
    return bool(sizes(box) > 4 and (centre >= 0).all() and (centre < image.shape[1::-1]).all())
