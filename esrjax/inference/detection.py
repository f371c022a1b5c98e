"""Finding faces, with dlib's HOG detector."""

import math
import threading
from contextlib import suppress
from copy import copy
from functools import cache
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from esrjax._base.errors import InputError
from esrjax._base.files import cache_folder, drafting
from esrjax.data.images import ImageLike, as_image, grey

_WINDOW = 72  # The smallest face that the detector sees, in pixels.
_MOST_PIXELS = 100_000_000
_loading = threading.Lock()
_own = threading.local()  # A detector keeps the image that it is scanning, so each thread has one.


@cache
def _detector() -> Any:
    """dlib takes 0.2 s to unpack its own copy, and a millisecond to read a saved one."""
    import dlib

    saved = cache_folder() / f"face-detector-{dlib.__version__}.svm"
    with suppress(RuntimeError):
        return dlib.fhog_object_detector(str(saved))
    detector = dlib.get_frontal_face_detector()
    with suppress(OSError, RuntimeError), drafting(saved) as draft:
        detector.save(str(draft))
    return detector


def detect_faces(image: ImageLike, *, smallest: float | None = None) -> Float[np.ndarray, "n 4"]:
    """The boxes of the roughly upright faces in an image, the most certain first.

    Args:
        image: A grey or RGB array, or a path.
        smallest: The width in pixels of the smallest face to look for. The time goes with its
            inverse square. It defaults to 32, or in a large photo to a fiftieth of its size.

    >>> esrjax.detect_faces(portrait()).shape
    (1, 4)
    """
    pixels = grey(as_image(image))
    if smallest is None:
        smallest = max(32, math.sqrt(pixels.size) / 50)
    least = _WINDOW * math.sqrt(pixels.size / _MOST_PIXELS)
    if not smallest >= max(least, 8):
        raise InputError(
            f"in this image the smallest face must be {max(least, 8):.0f} pixels or more."
        )
    size = np.maximum(1, np.round(np.array(pixels.shape[::-1]) * _WINDOW / smallest)).astype(int)
    method = cv2.INTER_AREA if smallest > _WINDOW else cv2.INTER_LINEAR
    # Resizing also makes the array contiguous. In a strided view dlib silently finds nothing.
    scaled = cv2.resize(pixels, size.tolist(), interpolation=method)
    if not hasattr(_own, "detector"):
        with _loading:
            _own.detector = copy(_detector())
    found = _own.detector(scaled, 0)
    boxes = np.array([(r.left(), r.top(), r.right(), r.bottom()) for r in found]).reshape(-1, 4)
    return (boxes + 0.5) * np.tile(pixels.shape[::-1] / size, 2) - 0.5
