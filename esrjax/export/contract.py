"""What every export takes and gives, says of itself, and must agree with."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any, NoReturn

import jax
import numpy as np
from jaxtyping import Array

from esrjax.cascade.model import Model
from esrjax.cascade.prediction import predict
from esrjax.data.specimen import portrait
from esrjax.data.textures import textures
from esrjax.detector.model import Detector, detect
from esrjax.export.likenesses import likenesses
from esrjax.inference.finding import detector_of
from esrjax.inference.pyramid import TILE

_CHECKED_CROPS = 9
_MOST_PIXELS_APART = 0.05
_MOST_CONFIDENCE_APART = 0.01

_RECIPE = (
    "For a box (left, top, right, bottom), step = sqrt((right - left) * (bottom - top)) / "
    "box_pixels, x0 = (left + right - step * (width - 1)) / 2 and y0 = (top + bottom - step * "
    "(height - 1)) / 2. crop[v, u] is the grey image (0.299 R + 0.587 G + 0.114 B) sampled "
    "bilinearly at (x0 + step * u, y0 + step * v), with integers at pixel centres and the edge "
    "repeated. Where step is 1.9 or more, halve the image until it is less. A point (u, v) of the "
    "output is at (x0 + step * u, y0 + step * v) in the image."
)
_UPRIGHT = (
    " This model reads its object upright: first turn the image, and choose the box, so that the "
    "landmarks fall near mean_points."
)


def crop_spec(model: Model) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((model.framing.height, model.framing.width), np.uint8)


def tile_spec(detector: Detector) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((TILE, TILE, *[3] * detector.search.colour), np.uint8)


def results(model: Model, crop: Array) -> tuple[Array, ...]:
    """The points, the confidence and, if the model has that, the uncertainty."""
    found = predict(model, crop)
    return tuple(jax.tree.leaves((found.points, found.confidence, found.uncertainty)))


def detections(detector: Detector, tile: Array) -> tuple[Array, ...]:
    found = detect(detector, tile)
    return found.scores, found.frames


def own_detector(model: Model) -> Detector | None:
    """The one that `align_all` would use, if any."""
    return detector_of(model) if model.scheme.is_face else model.detector


def terms_of(model: Model) -> str:
    """Those of each part."""
    detector = own_detector(model)
    return " ".join(filter(None, (model.origin.terms, detector.terms if detector else "")))


def metadata(model: Model) -> dict[str, Any]:
    framing, origin = model.framing, model.origin
    return {
        "crop": {
            "width": framing.width,
            "height": framing.height,
            "box_pixels": framing.box_pixels,
            "boxes": framing.boxes,
            "upright": framing.upright,
            "recipe": _RECIPE + _UPRIGHT * framing.upright,
        },
        "mean_points": np.asarray(framing.to_pixels(model.mean_shape), float).round(3).tolist(),
        "landmark_names": list(model.scheme.names),
        "history": origin.history,
        "terms": origin.terms,
    }


def detector_metadata(model: Model) -> dict[str, Any]:
    detector = model.detector
    assert detector is not None
    return {
        "search": asdict(detector.search),
        "placement": np.asarray(detector.placement, float).tolist(),
        "terms": detector.terms or model.origin.terms,
    }


def check_against_jax(model: Model, run: Callable[[np.ndarray], Sequence[Any]]) -> None:
    """Raise unless `run` gives JAX's results, both on the model's object and on textures.

    It goes by the median crop of each kind, as a difference in rounding now and then flips a fern.
    """
    rng = np.random.default_rng(0)
    kinds = likenesses(model, _CHECKED_CROPS, rng), textures(_CHECKED_CROPS, model.framing, rng)
    for crops in kinds:
        gaps = []
        for crop in crops:
            (points, confidence, *errors), expected = run(crop), predict(model, crop)
            distance = np.linalg.norm(points - np.asarray(expected.points), axis=1).mean()
            if errors and expected.uncertainty is not None:
                distance += abs(errors[0] - np.asarray(expected.uncertainty)).mean()
            gaps.append((distance, abs(confidence - float(expected.confidence))))
        pixels, confidence = np.median(gaps, axis=0)
        if not (pixels <= _MOST_PIXELS_APART and confidence <= _MOST_CONFIDENCE_APART):
            refuse(f"by {pixels:.3f} pixels and {confidence:.3f} in confidence")


def check_detector(detector: Detector, run: Callable[[np.ndarray], Sequence[Any]]) -> None:
    tile = portrait()[: 2 * TILE : 2, : 2 * TILE : 2]
    tile = np.ascontiguousarray(tile if detector.search.colour else tile[..., 1])
    for found, expected in zip(run(tile), detections(detector, tile)):  # type: ignore[arg-type]
        if not np.median(abs(np.asarray(found) - np.asarray(expected))) < _MOST_CONFIDENCE_APART:
            refuse("in its detector's guesses")


def refuse(how: str) -> NoReturn:
    raise RuntimeError(
        f"the export differs from JAX {how}, so it was not written. This is a fault in esrjax or "
        "in the converter."
    )
