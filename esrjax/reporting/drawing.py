"""Pictures of results."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from esrjax.data.crops import resample
from esrjax.data.images import ImageLike, rgb
from esrjax.geometry.boxes import around

FOUND, TRUE, BOX = (255, 214, 0), (0, 170, 255), (240, 240, 240)
DOUBT = 255, 70, 70
_SUBPIXEL_BITS = 4
_TILE, _COLUMNS, _CAPTION = 256, 4, 22


def draw(
    image: ImageLike, points: ArrayLike, boxes: ArrayLike = (), uncertainty: ArrayLike | None = None
) -> np.ndarray:
    """An RGB copy of an image, with landmarks drawn on it.

    Args:
        image: A grey or RGB array, or a path.
        points: One shape, or several.
        boxes: Any boxes to draw too.
        uncertainty: A length for each point. Where it is plain to see, it is drawn as a ring.

    >>> esrjax.draw(data.images[0], data.points[0], data.boxes[:1]).shape
    (96, 96, 3)
    """
    canvas = rgb(image)
    shapes = np.asarray(points, float)
    for left, top, right, bottom in np.reshape(boxes, (-1, 4)).round().astype(int).tolist():
        cv2.rectangle(canvas, (left, top), (right, bottom), BOX, max(1, (right - left) // 200))
    shapes = shapes.reshape(-1, *shapes.shape[-2:])
    rings = np.zeros(shapes.shape[:2]) if uncertainty is None else uncertainty
    for shape, own in zip(shapes, np.reshape(rings, shapes.shape[:2])):
        _dots(canvas, shape, FOUND, own)
    return canvas


def _dots(
    canvas: np.ndarray, shape: np.ndarray, colour: tuple[int, int, int], rings: ArrayLike = 0
) -> None:
    shown = (np.abs(shape) < 1e7).all(axis=1)
    shape, rings = shape[shown], np.broadcast_to(rings, len(shown))[shown]
    if not len(shape):
        return
    radius = max(
        1.2, np.ptp(shape, axis=0).max() / 110, max(canvas.shape) / 300 / len(shape) ** 0.5
    )
    scale = 2**_SUBPIXEL_BITS
    for centre, ring in zip((shape * scale).round().astype(int).tolist(), rings):
        if 2 * radius < ring < 1e6:
            cv2.circle(canvas, centre, round(ring * scale), DOUBT, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
        cv2.circle(canvas, centre, round(radius * scale), colour, -1, cv2.LINE_AA, _SUBPIXEL_BITS)


def tile(
    image: ImageLike,
    caption: str,
    truth: np.ndarray | None = None,
    found: np.ndarray | None = None,
    uncertainty: np.ndarray | None = None,
) -> np.ndarray:
    """A square close-up of one record, with its true and predicted points and a caption."""
    pixels = rgb(image)
    everything = np.concatenate([shape for shape in (truth, found) if shape is not None])
    low, high = around(everything).reshape(2, 2)
    if not (high - low).max() > 8:
        low, high = np.zeros(2), np.array(pixels.shape[1::-1])
    step = 1.3 * (high - low).max() / _TILE
    corner = (low + high - step * _TILE) / 2
    canvas = resample(pixels, np.c_[step * np.eye(2), corner], _TILE, _TILE)
    if truth is not None:
        _dots(canvas, (truth - corner) / step, TRUE)
    if found is not None:
        _dots(
            canvas, (found - corner) / step, FOUND, 0 if uncertainty is None else uncertainty / step
        )
    canvas = np.pad(canvas, ((0, _CAPTION), (0, 0), (0, 0)))
    write_on(canvas, caption[:36], (4, _TILE + 15))
    return canvas


def write_on(canvas: np.ndarray, text: str, place: tuple[int, int], size: float = 0.42) -> None:
    text = text.encode(errors="replace").decode()
    cv2.putText(canvas, text, place, cv2.FONT_HERSHEY_SIMPLEX, size, BOX, 1, cv2.LINE_AA)


def sheet(tiles: Sequence[np.ndarray]) -> np.ndarray:
    """Tiles of one size in rows."""
    columns = min(_COLUMNS, len(tiles))
    filled = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % columns)]
    return np.vstack([np.hstack(filled[i : i + columns]) for i in range(0, len(filled), columns)])
