"""From photos to the scenes that a detector learns from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from esrjax._base.compilation import padded_count
from esrjax._base.threads import ordered_map
from esrjax.data.crops import halved
from esrjax.data.images import ImageLike, as_image, grey, rgb
from esrjax.detector.model import Search
from esrjax.geometry import frames as frame_tools
from esrjax.learning.detection.scenes import OCTAVES, Scenes

_MOST_BYTES = 2**30  # Photos past this are left out. No run takes steps enough to see them all.
_ROOM = 1.3


@dataclass(frozen=True, eq=False)
class Photo:
    """An image and its objects' frames. `Scenes` describes the flags, which may be arrays."""

    image: ImageLike
    frames: np.ndarray
    wanted: np.ndarray | bool = True
    angled: np.ndarray | bool = True
    searched: bool = True


def scenes_of(photos: Sequence[Photo], search: Search, *, turn: float, mirror: bool) -> Scenes:
    """Each photo is kept no finer than the search needs. `turn` is in degrees."""
    order = np.random.default_rng(0).permutation(len(photos)).tolist()
    kept: list[Photo] = []
    octaves, sizes, room = [], [], _MOST_BYTES
    for photo, pyramid, own in ordered_map(lambda index: _reduced(photos[index], search), order):
        if (room := room - sum(level.nbytes for level in pyramid)) < 0 and kept:
            break
        kept.append(photo)
        octaves += pyramid
        sizes.append(own)
    heights, widths = np.array([level.shape for level in octaves]).T
    areas, counts = heights * widths, [len(photo.frames) for photo in kept]
    filler = np.zeros(padded_count(int(areas.sum())) - areas.sum(), octaves[0].dtype)
    frames = np.concatenate([photo.frames for photo in kept])

    def flags(name: str) -> np.ndarray:
        return np.concatenate([np.resize(getattr(p, name), n) for p, n in zip(kept, counts)]) > 0

    return Scenes(
        pixels=np.concatenate([*(level.ravel() for level in octaves), filler]),
        octaves=np.c_[areas.cumsum() - areas, widths, heights].reshape(-1, OCTAVES, 3).astype("i4"),
        sizes=np.array(sizes, np.float32),
        searched=np.array([photo.searched for photo in kept]),
        first_object=np.cumsum([0, *counts], dtype=np.int32),
        centres=frame_tools.centres(frames).astype(np.complex64),
        axes=frame_tools.axes(frames).astype(np.complex64),
        photos=np.repeat(np.arange(len(kept), dtype=np.int32), counts),
        wanted=flags("wanted"),
        angled=flags("angled"),
        turn=np.float32(math.radians(turn)),
        search=search,
        crowd=max(counts),
        mirror=mirror,
    )


def _reduced(photo: Photo, search: Search) -> tuple[Photo, list[np.ndarray], np.ndarray]:
    """The photo's octaves, with its frames and its range of sizes in the first of them."""
    pixels = as_image(photo.image, colour=search.colour)
    pixels = cv2.cvtColor(rgb(pixels), cv2.COLOR_RGB2RGBA) if search.colour else grey(pixels)
    sizes, own = np.array(search.sizes_in(*pixels.shape[:2])), frame_tools.sizes(photo.frames)
    if not photo.searched:
        sizes[0] = own.min() / _ROOM
    skipped = max(math.floor(math.log2(sizes[0] / search.span)), 0)
    pyramid = []
    for _ in range(skipped + OCTAVES):
        if min(pixels.shape[:2]) < 2:  # Bilinear samples need a neighbour.
            pixels = cv2.copyMakeBorder(pixels, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
        pyramid.append(pixels.view("<u4")[..., 0] if search.colour else pixels)
        pixels = halved(pixels)
    scale = 0.5**skipped
    into = frame_tools.frames_at((scale - 1) / 2 * (1 + 1j), scale)
    frames = frame_tools.composed(into, photo.frames)
    return replace(photo, frames=frames), pyramid[skipped:], np.maximum.accumulate(sizes) * scale
