"""Landmarks from images and boxes, with NumPy in and out."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from esrjax._base.errors import InputError, blaming
from esrjax.cascade.model import Model
from esrjax.data.crops import Crop, cut, cut_frame
from esrjax.data.images import ImageLike, as_image
from esrjax.geometry.boxes import BoxLike, box_in
from esrjax.inference.finding import find, frame_in
from esrjax.inference.fitting import Alignment, align_crop, align_each

_SMALL_IMAGE = 500_000


def crop(model: Model, image: ImageLike, box: BoxLike) -> Crop:
    """The fixed-size grey crop that `predict` reads, and the way back to the image.

    For a model of an object that lies at any angle, its detector finds the object in the box, and
    the crop is turned upright.

    Args:
        model: Its framing decides the crop.
        image: A grey or RGB array, or a path.
        box: (left, top, right, bottom), or a dlib rectangle.

    >>> esrjax.crop(esrjax.pretrained(), portrait(), (170, 150, 360, 335)).pixels.shape
    (136, 136)
    """
    pixels = as_image(image, colour=model.reads_colour and model.framing.upright)
    box = box_in(pixels, box)
    if model.framing.upright:
        return cut_frame(pixels, frame_in(model, pixels, box).tolist(), model.framing)
    return cut(pixels, box, model.framing)


def align(
    model: Model, image: ImageLike, box: BoxLike | None = None, *, starts: int | None = None
) -> Alignment:
    """The landmarks of one object.

    Args:
        model: A trained model.
        image: A grey or RGB array, or a path.
        box: (left, top, right, bottom), or a dlib rectangle. Without one, the model looks for
            the object, and the image must show just one.
        starts: With several, the result is their median. The default is the model's own.

    >>> esrjax.align(esrjax.pretrained(), portrait(), (170, 150, 360, 335)).points.shape
    (68, 2)
    """
    if box is not None:
        return align_crop(model, crop(model, image, box), starts)
    found = find(model, as_image(image, colour=model.reads_colour), starts=starts).without_strays()
    if len(found.boxes) != 1:
        raise InputError(
            f"found {len(found.boxes)} {model.scheme.noun}s. Pass a box, or use esrjax.align_all."
        )
    return replace(one := found.alignment[0], confidence=float(one.confidence))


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
    turn = threading.Lock() if small and not model.framing.upright else nullcontext()

    def crops_of(rows: range) -> list[Crop]:
        with turn:
            return [crop_of(index) for index in rows]

    return align_each(model, crops_of, len(images), starts)


def align_all(
    model: Model,
    image: ImageLike,
    *,
    smallest: float | None = None,
    sideways: bool = False,
    starts: int | None = None,
) -> tuple[Float[np.ndarray, "n 4"], Alignment]:
    """The box and the landmarks of every object in an image, the most certain first.

    Args:
        model: A trained model.
        image: A grey or RGB array, or a path.
        smallest: The size in pixels of the smallest object to look for. For faces it defaults as
            in `detect_faces`, and for other objects to a little under the smallest in training.
        sideways: Whether to look at all four quarter turns of the image.
        starts: As for `align`.

    >>> boxes, found = esrjax.align_all(esrjax.pretrained(), portrait())
    >>> boxes.shape, found.points.shape
    ((1, 4), (1, 68, 2))
    """
    found = find(
        model,
        as_image(image, colour=model.reads_colour),
        smallest=smallest,
        sideways=sideways,
        starts=starts,
    )
    return found.boxes, found.alignment
