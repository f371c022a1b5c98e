"""Landmarks from images and boxes, with NumPy in and out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from esrjax.cascade.model import Model
from esrjax.cascade.prediction import predict
from esrjax.compilation import (
    AXIS,
    compile_for_crops,
    fetch_promptly,
    in_chunks,
    map_crops,
    mesh_of,
)
from esrjax.data.boxes import BoxLike, box_in
from esrjax.data.crops import Crop, cut
from esrjax.data.images import ImageLike, load
from esrjax.errors import InputError, blaming
from esrjax.locating import find_boxes


@dataclass(frozen=True, eq=False)
class Alignment:
    """Landmarks in image pixels and a confidence from 0 to 1; for a batch, with a leading axis.

    `spread` is each landmark's scatter over several starts, in pixels, and `None` for one start.
    """

    points: Float[np.ndarray, "*batch landmarks 2"]
    confidence: Any  # A float, or an array of them for a batch.
    spread: Float[np.ndarray, "*batch landmarks"] | None = None


def crop(model: Model, image: ImageLike, box: BoxLike) -> Crop:
    """The fixed-size grey crop that `predict` reads, and the way back to the image."""
    pixels = load(image)
    return cut(pixels, box_in(pixels, box), model.framing)


def align(
    model: Model, image: ImageLike, box: BoxLike | None = None, *, starts: int | None = None
) -> Alignment:
    """The landmarks of the object in `box`: (left, top, right, bottom), or a dlib rectangle.

    The image is a grey or RGB array, or a path. Without a box, the model frames the image as it
    did in training, and there must be just one object in it.
    """
    pixels = load(image)
    if box is None:
        if len(boxes := find_boxes(model, pixels)) != 1:
            raise InputError(f"found {len(boxes)} faces. Pass a box, or use esrjax.align_all.")
        box = boxes[0]
    one = crop(model, pixels, box)
    row = fetch_promptly(_predictor()(model, one.pixels[None], starts))[0]
    return Alignment(*_in_image(row, one, model.landmarks))


def align_batch(
    model: Model,
    images: Sequence[ImageLike] | np.ndarray,
    boxes: Sequence[BoxLike] | np.ndarray,
    *,
    starts: int | None = None,
) -> Alignment:
    """`align` for each image and its box, on all cores. The images may differ in size."""
    if len(images) != len(boxes):
        raise InputError(
            f"there are {len(images)} images but {len(boxes)} boxes. "
            "For several boxes in one image, pass [image] * len(boxes)."
        )

    def crop_of(index: int) -> Crop:
        with blaming(f"image {index}"):
            return crop(model, images[index], boxes[index])

    return _align_each(model, crop_of, len(images), starts)


def align_all(
    model: Model, image: ImageLike, *, smallest: float | None = None, starts: int | None = None
) -> tuple[Float[np.ndarray, "n 4"], Alignment]:
    """The box and the landmarks of every face in an image. `smallest` is `detect_faces`'s."""
    pixels = load(image)
    boxes = find_boxes(model, pixels, smallest)
    return boxes, align_batch(model, [pixels] * len(boxes), boxes, starts=starts)


def align_crops(model: Model, crops: Sequence[Crop], *, starts: int | None = None) -> Alignment:
    """The landmarks, in their images, of crops that are already cut."""
    return _align_each(model, crops.__getitem__, len(crops), starts)


def _align_each(
    model: Model, crop_of: Callable[[int], Crop], count: int, starts: int | None
) -> Alignment:
    def run(chunk: range) -> list[tuple[Any, ...]]:
        crops = [crop_of(index) for index in chunk]
        rows = np.asarray(_predictor()(model, np.array([one.pixels for one in crops]), starts))
        return [_in_image(row, one, model.landmarks) for row, one in zip(rows, crops)]

    results = [result for chunk in in_chunks(run, count) for result in chunk]
    if not results:
        return Alignment(np.empty((0, model.landmarks, 2)), np.empty(0))
    return Alignment(*map(np.array, zip(*results)))


def _in_image(row: np.ndarray, one: Crop, landmarks: int) -> tuple[Any, ...]:
    """The fields of an `Alignment`, from a row of the predictor."""
    points, rest = row[: 2 * landmarks].reshape(-1, 2), row[2 * landmarks :]
    fields = one.to_image(points), float(rest[0])
    return (*fields, rest[1:] * one.step) if len(rest) > 1 else fields


@cache
def _predictor() -> Any:
    def rows(model: Model, pixels: Array, starts: int | None) -> Array:
        def row(one: Array) -> Array:
            # One array comes back to the host faster than three.
            result = predict(model, one, starts=starts)
            parts = (result.points, result.confidence, result.spread)
            return jnp.concatenate([part.ravel() for part in parts if part is not None])

        mesh = mesh_of(tuple(jax.local_devices()))
        if len(pixels) % mesh.size or mesh.size == 1:
            return map_crops(row, pixels)
        split = jax.sharding.PartitionSpec(AXIS)
        specs: dict[str, Any] = {
            "mesh": mesh,
            "in_specs": split,
            "out_specs": split,
            "check_vma": False,
        }
        return jax.shard_map(partial(map_crops, row), **specs)(pixels)

    return compile_for_crops(rows, static_argnums=2)
