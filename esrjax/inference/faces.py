"""The bundled face detectors: alone, and for face models that have none of their own."""

from dataclasses import replace
from functools import cache

import numpy as np
from jaxtyping import Float

from esrjax.cascade.model import Model
from esrjax.data.images import ImageLike, as_image
from esrjax.detector.model import Detector
from esrjax.geometry import frames
from esrjax.inference.scanning import SURE, scan
from esrjax.models.bundled import Name, pretrained

_bundled = cache(pretrained)


def detect_faces(
    image: ImageLike,
    *,
    smallest: float | None = None,
    sideways: bool = False,
    model: Name = "research",
) -> Float[np.ndarray, "n 4"]:
    """The faces in an image, the most certain first. A box is a square from the brows to the chin.

    Args:
        image: A grey or RGB array, or a path.
        smallest: The width in pixels of the smallest face to look for. The time goes with its
            inverse square. It defaults to 22, or in a large photo to a fiftieth of its size.
        sideways: Whether to look at all four quarter turns of the image. Without that, faces may
            lean by up to about 50°.
        model: The bundled model whose detector to use. The default one is for research only.

    >>> esrjax.detect_faces(portrait()).shape
    (1, 4)
    """
    detector = _bundled(model).detector
    assert detector is not None
    scores, found = scan(detector, as_image(image), smallest, sideways=sideways)
    return frames.squares(found[scores > SURE])


def face_detector_for(model: Model, name: Name = "open") -> Detector:
    """A bundled detector, set to give the kind of box that this face model was trained from."""
    bundled = _bundled(name)
    assert bundled.detector is not None
    same_points = np.asarray(bundled.mean_shape)[list(model.scheme.numbers or range(68))]
    own = frames.fitted(np.asarray(model.mean_shape), same_points, like=np.eye(2, 3))
    placement = frames.composed(np.asarray(bundled.detector.placement), own)
    return replace(bundled.detector, placement=placement.astype(np.float32))
