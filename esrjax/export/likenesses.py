"""Crops of a model's own object, to check an export on. A model keeps none of its images."""

import cv2
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from esrjax._base.compilation import compile_for_one_crop
from esrjax.cascade.model import Model
from esrjax.cascade.prediction import fit_from
from esrjax.data.specimen import PORTRAIT_BOX, portrait
from esrjax.features.probes import FeatureMap
from esrjax.inference.alignment import crop
from esrjax.inference.fitting import at_hand

_MOST_STROKES = 6000
_CONVINCED = 2.0  # Of both logistic scores.
_SLACK = 0.3  # Early strokes may do this much harm, or half of all paintings would get stuck.


def likenesses(model: Model, count: int, rng: np.random.Generator) -> np.ndarray:
    """Copies, each with its own faint noise, of a real face or of a painting of another object."""
    if model.scheme.is_face:
        pixels = crop(model, portrait(), PORTRAIT_BOX).pixels
    else:
        pixels = _painted(model, rng)
    return np.clip(rng.normal(pixels, 0.5, (count, *pixels.shape)).round(), 0, 255).astype(np.uint8)


def _conviction(model: Model, pixels: Array) -> Array:
    image = FeatureMap.of(pixels, model.framing, model.channels)
    return jnp.minimum(fit_from(model, image, model.mean_shape).scores, _CONVINCED).sum()


def _painted(model: Model, rng: np.random.Generator) -> np.ndarray:
    """Keep each random stroke near the landmarks that makes the model surer of its object."""
    framing, conviction = model.framing, compile_for_one_crop(_conviction)
    places = framing.to_pixels(np.asarray(model.mean_shape))
    canvas, best = rng.integers(120, 136, (framing.height, framing.width), np.uint8), -np.inf
    for slack in np.linspace(_SLACK, 0, _MOST_STROKES):
        reach = framing.box_pixels * np.exp(rng.uniform(-4, -2))
        start, end = rng.normal(rng.choice(places), reach, (2, 2)).astype(int).tolist()
        tried = cv2.line(
            canvas.copy(), start, end, rng.uniform(0, 255), 1 + int(reach / 2), cv2.LINE_AA
        )
        if (score := float(conviction(at_hand(model), tried))) > best - slack:
            canvas[:], best = tried, score
        if best >= 2 * _CONVINCED:
            break
    return canvas
