"""Landmarks from images and boxes, with NumPy in and out."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from esrjax._base.compilation import compile_for_one_crop, in_chunks, near_at_hand, over_crops
from esrjax._base.errors import InputError, blaming
from esrjax._base.forking import refuse_in_forked_child
from esrjax.cascade.model import Model
from esrjax.cascade.prediction import predict, start_count
from esrjax.data.crops import Crop, cut
from esrjax.data.images import ImageLike, as_image
from esrjax.geometry.boxes import BoxLike, box_in
from esrjax.inference.locating import find_boxes

_FEW = 4  # Crops that are aligned sooner than threads would start.
_SMALL_IMAGE = 500_000
_copies: WeakKeyDictionary[Model, Model] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where the landmarks are. For a batch, each field has a leading axis.

    Attributes:
        points: In image pixels.
        confidence: From 0 to 1.
        spread: Each landmark's scatter over several starts, in pixels. `None` for one start.
    """

    points: Float[np.ndarray, "*batch landmarks 2"]
    confidence: Any  # A float, or an array of them for a batch.
    spread: Float[np.ndarray, "*batch landmarks"] | None = None


def crop(model: Model, image: ImageLike, box: BoxLike) -> Crop:
    """The fixed-size grey crop that `predict` reads, and the way back to the image.

    Args:
        model: Its framing decides the crop.
        image: A grey or RGB array, or a path.
        box: (left, top, right, bottom), or a dlib rectangle.

    >>> esrjax.crop(esrjax.pretrained(), portrait(), (170, 150, 360, 335)).pixels.shape
    (144, 144)
    """
    pixels = as_image(image)
    return cut(pixels, box_in(pixels, box), model.framing)


def align(
    model: Model, image: ImageLike, box: BoxLike | None = None, *, starts: int | None = None
) -> Alignment:
    """The landmarks of one object.

    Args:
        model: A trained model.
        image: A grey or RGB array, or a path.
        box: (left, top, right, bottom), or a dlib rectangle. Without one, the model frames the
            image as it did in training, and there must be just one object in it.
        starts: With several, the result is their median. The default is the model's own.

    >>> esrjax.align(esrjax.pretrained(), portrait(), (170, 150, 360, 335)).points.shape
    (68, 2)
    """
    refuse_in_forked_child("aligning")
    pixels = as_image(image)
    if box is None:
        if len(boxes := find_boxes(model, pixels)) != 1:
            raise InputError(f"found {len(boxes)} faces. Pass a box, or use esrjax.align_all.")
        box = boxes[0]
    one = cut(pixels, box_in(pixels, box), model.framing)
    row = _one_row(model, one.pixels, starts)
    points, confidence, spread = _in_image(row, complex(*one.corner), one.step, model.landmarks)
    return Alignment(points, float(confidence), spread)


def align_batch(
    model: Model,
    images: Sequence[ImageLike] | np.ndarray,
    boxes: Sequence[BoxLike] | np.ndarray,
    *,
    starts: int | None = None,
) -> Alignment:
    """`align` for each image and its box, on all cores or devices.

    Args:
        model: A trained model.
        images: Arrays or paths. They may differ in size.
        boxes: One for each image.
        starts: As for `align`.

    >>> esrjax.align_batch(model, data.images, data.boxes).points.shape
    (100, 7, 2)
    """
    if len(images) != len(boxes):
        raise InputError(
            f"there are {len(images)} images but {len(boxes)} boxes. "
            "For several boxes in one image, pass [image] * len(boxes)."
        )

    def crop_of(index: int) -> Crop:
        with blaming(f"image {index}"):
            return crop(model, images[index], boxes[index])

    # Small crops are cut so quickly that threads would only pass the interpreter to and fro.
    small = all(isinstance(image, np.ndarray) and image.size <= _SMALL_IMAGE for image in images)
    turn = threading.Lock() if small else nullcontext()

    def crops_of(rows: range) -> list[Crop]:
        with turn:
            return [crop_of(index) for index in rows]

    return _align_each(model, crops_of, len(images), starts)


def align_all(
    model: Model, image: ImageLike, *, smallest: float | None = None, starts: int | None = None
) -> tuple[Float[np.ndarray, "n 4"], Alignment]:
    """The box and the landmarks of every face in an image.

    Args:
        model: A trained model.
        image: A grey or RGB array, or a path.
        smallest: As for `detect_faces`.
        starts: As for `align`.

    >>> boxes, found = esrjax.align_all(esrjax.pretrained(), portrait())
    >>> boxes.shape, found.points.shape
    ((1, 4), (1, 68, 2))
    """
    pixels = as_image(image)
    boxes = find_boxes(model, pixels, smallest)
    return boxes, align_batch(model, [pixels] * len(boxes), boxes, starts=starts)


def align_crops(model: Model, crops: Sequence[Crop], *, starts: int | None = None) -> Alignment:
    """The landmarks, in their images, of crops that are already cut."""
    return _align_each(model, lambda rows: crops[rows.start : rows.stop], len(crops), starts)


def _align_each(
    model: Model, crops_of: Callable[[range], Sequence[Crop]], count: int, starts: int | None
) -> Alignment:
    refuse_in_forked_child("aligning")
    if not count:
        return Alignment(np.empty((0, model.landmarks, 2)), np.empty(0))
    corners, steps = np.empty((count, 1), complex), np.empty((count, 1))

    def pixels_of(rows: range) -> list[np.ndarray]:
        crops = crops_of(rows)
        corners[rows, 0] = [complex(*one.corner) for one in crops]
        steps[rows, 0] = [one.step for one in crops]
        return [one.pixels for one in crops]

    if count <= _FEW:
        rows = np.array([_one_row(model, pixels, starts) for pixels in pixels_of(range(count))])
    else:
        predictor, shape = _batch_predictor(), (count, model.framing.height, model.framing.width)
        bare, starts = model.bare(), start_count(model, starts)
        rows = in_chunks(lambda *chunk: predictor(bare, *chunk, starts), pixels_of, shape)
    return Alignment(*_in_image(rows, corners, steps, model.landmarks))


def _in_image(
    rows: np.ndarray, corner: complex | np.ndarray, step: float | np.ndarray, landmarks: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The fields of an `Alignment` from one `_row` or many. NumPy is slow on pairs of numbers."""
    rows, end = rows.astype(float), 2 * landmarks
    points = rows[..., :end].view(complex) * step + corner
    spread = rows[..., end + 1 :] * step if rows.shape[-1] > end + 1 else None
    return points[..., None].view(float), rows[..., end], spread


def _row(model: Model, pixels: Array, starts: int | None) -> Array:
    """A prediction as one array, which comes back to the host faster than three."""
    return jnp.concatenate(
        [part.ravel() for part in jax.tree.leaves(predict(model, pixels, starts=starts))]
    )


def at_hand(model: Model) -> Model:
    """A bare copy for programs of one crop, which is kept for as long as the model is."""
    if (copy := _copies.get(model)) is None:
        copy = _copies[model] = near_at_hand(model.bare())
    return copy


def _one_row(model: Model, pixels: np.ndarray, starts: int | None) -> np.ndarray:
    return np.asarray(_predictor()(at_hand(model), pixels, start_count(model, starts)))


@cache
def _predictor() -> Any:
    return compile_for_one_crop(_row, static_argnums=2)


@cache
def _batch_predictor() -> Any:
    return over_crops(_row, static_argnums=3)
