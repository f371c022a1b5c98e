"""Following several objects, and finding them again."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from esrjax._base.compilation import compile_for_one_crop
from esrjax._base.errors import InputError
from esrjax._base.forking import refuse_in_forked_child
from esrjax.cascade.model import Model
from esrjax.data.crops import cut_frame
from esrjax.data.images import ImageLike, as_image
from esrjax.geometry.boxes import BoxLike, box_in
from esrjax.geometry.frames import (
    Frames,
    axes,
    centres,
    composed,
    fitted,
    frames_at,
    sizes,
    to_image,
)
from esrjax.inference.finding import boxes_of, find, frame_in, is_same
from esrjax.inference.fitting import Alignment, align_frames, at_hand
from esrjax.inference.tracking.identity import MEMORY_FRAMES, Sighting, inherited_numbers
from esrjax.inference.tracking.step import Track, track_step
from esrjax.models.bundled import pretrained

_LOST = 0.1
_SURE = 0.5
_CERTAIN = 1.5
_RETRY_EVERY = 3
_AROUND = 0.3 * np.array([x + 1j * y for x in (0, -1, 1) for y in (0, -1, 1)])


@dataclass(frozen=True, eq=False)
class Tracked:
    """An object in one frame. Its `id` stays the same from frame to frame."""

    id: int
    box: Float[np.ndarray, " 4"]
    points: Float[np.ndarray, "landmarks 2"]
    confidence: float
    uncertainty: Float[np.ndarray, " landmarks"] | None = None


@cache
def _stepper() -> Any:
    return compile_for_one_crop(
        lambda model, pixels, track, *place: track_step(model, track, pixels, *place)
    )


class Tracker:
    """Feed `update` the frames of one video, in order.

    The detector runs every few frames while an object is missing, and otherwise every
    `detect_every` frames for newcomers.

    Args:
        model: By default, the bundled one.
        detect_every: The most frames between two searches.
        smallest: The least size in pixels. For faces it defaults to a thirteenth of the frame's.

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
        self._time, self._numbered, self._most_at_once, self._given_boxes = -1, 0, 1, False

    def update(self, frame: ImageLike, boxes: Sequence[BoxLike] | None = None) -> list[Tracked]:
        """The objects in the next frame. Given `boxes`, it follows those and takes on no others."""
        refuse_in_forked_child("tracking")
        image = as_image(frame, colour=self.model.reads_colour)
        self._time += 1
        self._given_boxes |= boxes is not None
        self._follow(image)
        if boxes is not None:
            frames = np.array([frame_in(self.model, image, box_in(image, box)) for box in boxes])
            self._adopt(self._tried(image, frames, _LOST), newcomers=True)
        elif self._search_is_due():
            self._adopt(self._search(image), newcomers=not self._given_boxes)
        self._most_at_once = max(self._most_at_once, len(self._followed))
        return [self._tracked(*item) for item in sorted(self._followed.items())]

    def _follow(self, image: np.ndarray) -> None:
        before, self._followed = self._followed, {}
        for number, last in sorted(before.items()):
            if _shows(image, last.frame):
                seen = self._stepped(image, last.track, last.frame)
                if seen.track.confidence > _LOST and _is_apart(seen, self._followed.values()):
                    self._followed[number] = seen
                    continue
            self._lost[number] = last
        if not self._given_boxes:  # An object that was pointed out is never given up.
            self._lost = {
                n: last for n, last in self._lost.items() if self._time - last.time <= MEMORY_FRAMES
            }

    def _stepped(self, image: np.ndarray, track: Track, frame: Frames) -> Sighting:
        cut = cut_frame(image, frame.tolist(), self.model.framing)
        place = np.array(cut.corner, np.float32), cut.step, np.array(cut.axes, np.float32)
        track = jax.tree.map(np.asarray, _stepper()(at_hand(self.model), cut.pixels, track, *place))
        return Sighting(self._time, fitted(self._mean, np.asarray(track.points), frame), track)

    def _search_is_due(self) -> bool:
        if not self._followed or any(
            self._time - last.time <= _RETRY_EVERY for last in self._lost.values()
        ):
            return True
        missing = self._lost or len(self._followed) < self._most_at_once
        return self._time % self.detect_every == 0 or bool(
            missing and self._time % _RETRY_EVERY == 0
        )

    def _search(self, image: np.ndarray) -> list[Sighting]:
        model, sightings = self.model, []
        if not self._given_boxes or (self._lost and (model.detector or model.scheme.is_face)):
            usual = max(32, math.sqrt(image.shape[0] * image.shape[1]) / 13)
            found = find(
                model, image, smallest=self.smallest or (usual if model.scheme.is_face else None)
            )
            # A poor fit is kept where the detector is certain, so that no frame goes without.
            kept = (found.alignment.confidence > _LOST) | (found.scores > _CERTAIN)
            sightings = self._sightings(image, found.frames[kept], found.alignment[kept])
        for last in self._lost.values() if self._given_boxes else ():
            nearby = composed(last.frame, frames_at(_AROUND, 1))
            sightings += self._tried(image, nearby[[_shows(image, each) for each in nearby]], _SURE)
        return sightings

    def _tried(self, image: np.ndarray, frames: Frames, least: float) -> list[Sighting]:
        """From those of the frames whose fit has more than the `least` confidence."""
        kept = (fits := align_frames(self.model, image, frames)).confidence > least
        return self._sightings(image, frames[kept], fits[kept])

    def _sightings(self, image: np.ndarray, frames: Frames, fits: Alignment) -> list[Sighting]:
        sightings = []
        for index, frame in enumerate(frames):
            points, confidence = fits.points[index].astype("f4"), fits.confidence[index]
            frame = fitted(self._mean, points, frame)
            if confidence <= _LOST and self._has_spun_round(frame):
                frame = frame * (-1, -1, 1)
                points = to_image(frame, self._mean).astype("f4")
            track = Track.at(points, np.float32(confidence))
            if fits.uncertainty is not None:
                track = replace(track, uncertainty=fits.uncertainty[index].astype("f4"))
            shown = _shows(image, frame)
            sightings.append(
                self._stepped(image, track, frame) if shown else Sighting(self._time, frame, track)
            )
        return sightings

    def _has_spun_round(self, frame: Frames) -> bool:
        """Whether an object faced the other way here a moment ago. Then it still does."""
        before = [last.frame for last in self._lost.values() if last.time == self._time - 1]
        return any(
            abs(centres(frame) - centres(last)) < sizes(last) / 2
            and (axes(frame) / axes(last)).real < 0
            for last in before
        )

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

    def _tracked(self, number: int, seen: Sighting) -> Tracked:
        points = np.asarray(seen.track.points, float)
        box = boxes_of(self.model, seen.frame, points)
        uncertainty = np.asarray(seen.track.uncertainty, float) if self.model.uncertainty else None
        return Tracked(number, box, points, float(seen.track.confidence), uncertainty)


def _shows(image: np.ndarray, frame: Frames) -> bool:
    centre = frame[:, 2]
    return bool(sizes(frame) > 4 and (centre >= 0).all() and (centre < image.shape[1::-1]).all())


def _is_apart(seen: Sighting, others: Iterable[Sighting]) -> bool:
    return not any(
        is_same(seen.track.points, other.track.points, sizes(other.frame)) for other in others
    )
