"""Running the cascade on one crop."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from esrjax._base.arrays import namespace
from esrjax._base.compilation import map_crops
from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.cascade.stage import Response, Stage
from esrjax.cascade.uncertainty import late_motions
from esrjax.features.probes import FeatureMap
from esrjax.geometry.similarity import Shape


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Prediction:
    """What `predict` finds.

    Attributes:
        points: In crop pixels.
        confidence: From 0 to 1.
        spread: Each landmark's root mean square distance from its place over several starts.
            `None` for one start.
        uncertainty: Each landmark's expected error, in crop pixels. `None` for a model of format 1.
    """

    points: Float[Array, "landmarks 2"]
    confidence: Float[Array, ""]
    spread: Float[Array, " landmarks"] | None
    uncertainty: Float[Array, " landmarks"] | None = None


def run_stages(
    stages: Stage, image: FeatureMap, start: Shape, mean_shape: Shape
) -> tuple[Shape, Response]:
    """The final shape in box units, and the stacked responses of the stages."""
    return jax.lax.scan(lambda shape, stage: stage(image, shape, mean_shape), start, stages)


class Fit(NamedTuple):
    """Where one start ends, in box units. The two logistic `scores` make its confidence."""

    shape: Shape
    scores: Float[Array, " 2"]
    uncertainty: Float[Array, " landmarks"] | None


def fit_from(model: Model, image: FeatureMap, start: Shape) -> Fit:
    shape, responses = run_stages(model.stages, image, start, model.mean_shape)
    features = model.confidence.features(image, shape, model.mean_shape, responses)
    head, scores = model.uncertainty, model.confidence.scores(features, responses)
    return Fit(shape, scores, head(features, late_motions(responses.step)) if head else None)


def start_count(model: Model, count: int | None) -> int:
    count = model.default_starts if count is None else count
    if not (isinstance(count, int | np.integer) and 1 <= count <= len(model.starts)):
        raise InputError(f"starts must be from 1 to {len(model.starts)} here, not {count!r}.")
    return int(count)


def median(values: Float[Array, "n ..."]) -> Array:
    """The median along a short first axis, by comparisons alone, which every runtime has."""
    ordered, xp = list(values), namespace(values)
    for end in range(len(ordered) - 1, 0, -1):
        for i in range(end):
            a, b = ordered[i : i + 2]
            ordered[i : i + 2] = xp.minimum(a, b), xp.maximum(a, b)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def predict(
    model: Model,
    pixels: UInt8[Array, "height width"],
    *,
    starts: int | None = None,
    initial: Float[Array, "landmarks 2"] | None = None,
) -> Prediction:
    """Find the landmarks in one crop. Pure: use it under `jit`, `vmap`, `scan` and `grad`.

    Args:
        model: A trained model.
        pixels: The `pixels` of `esrjax.crop`.
        starts: With several, the result is their median (section 3.3 of the paper).
        initial: A shape in crop pixels, to start from in place of the model's own starts.

    >>> model = esrjax.pretrained()
    >>> crop = esrjax.crop(model, portrait(), (170, 150, 360, 335))
    >>> esrjax.predict(model, crop.pixels).points.shape
    (68, 2)
    """
    return _predict(model.bare(), pixels, start_count(model, starts), initial)


@partial(jax.jit, static_argnames="starts")
def _predict(model: Model, pixels: Array, starts: int, initial: Array | None) -> Prediction:
    image = FeatureMap.of(pixels, model.framing, model.channels)

    def fit(start: Shape) -> Prediction:
        shape, scores, errors = fit_from(model, image, start)
        present, close = jax.nn.sigmoid(scores)
        errors = None if errors is None else errors * model.framing.box_pixels
        return Prediction(model.framing.to_pixels(shape), present * close, None, errors)

    if initial is not None:
        return fit(model.framing.to_units(initial))
    if starts == 1:
        return fit(model.mean_shape)
    fits = map_crops(fit, model.starts[:starts])
    points = median(fits.points)
    spread = jnp.sqrt(jnp.sum((fits.points - points[None]) ** 2, axis=2).mean(axis=0))
    return replace(jax.tree.map(lambda each: each.mean(axis=0), fits), points=points, spread=spread)
