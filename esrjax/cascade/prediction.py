"""Running the cascade on one crop."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.cascade.stage import Evidence
from esrjax.features.probes import Picture
from esrjax.geometry.similarity import Shape


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Prediction:
    """Landmarks in crop pixels, and a confidence between 0 and 1.

    `spread` is each landmark's root mean square distance from its place over several starts, and
    `None` for one start.
    """

    points: Float[Array, "landmarks 2"]
    confidence: Float[Array, ""]
    spread: Float[Array, " landmarks"] | None


def look_at(model: Model, pixels: UInt8[Array, "height width"]) -> Picture:
    """The channels of a crop."""
    expected = (model.framing.height, model.framing.width)
    if pixels.shape != expected or pixels.dtype != jnp.uint8:
        raise InputError(
            f"expected uint8 pixels of shape {expected}, not {pixels.dtype} of {pixels.shape}. "
            "Cut them with esrjax.crop, and use jax.vmap for a batch."
        )
    return Picture(model.channels(pixels), model.framing, model.channels)


def run_stages(model: Model, picture: Picture, start: Shape) -> tuple[Shape, Evidence]:
    """The final shape in box units, and the stacked evidence of the stages."""
    return jax.lax.scan(
        lambda shape, stage: stage(picture, shape, model.mean_shape), start, model.stages
    )


def start_count(model: Model, count: int | None) -> int:
    count = model.default_starts if count is None else count
    if not (isinstance(count, int | np.integer) and 1 <= count <= len(model.starts)):
        raise InputError(f"starts must be from 1 to {len(model.starts)} here, not {count!r}.")
    return count


def start_shapes(model: Model, count: int | None) -> Float[Array, "starts landmarks 2"]:
    """The mean shape alone, or `count` representative shapes."""
    count = start_count(model, count)
    return model.mean_shape[None] if count == 1 else model.starts[:count]


def median(values: Float[Array, "n ..."]) -> Array:
    """The median along a short first axis, by comparisons alone, which every runtime has."""
    ordered = list(values)
    for end in range(len(ordered) - 1, 0, -1):
        for i in range(end):
            a, b = ordered[i : i + 2]
            ordered[i : i + 2] = jnp.minimum(a, b), jnp.maximum(a, b)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


@partial(jax.jit, static_argnames="starts")
def predict(
    model: Model,
    pixels: UInt8[Array, "height width"],
    *,
    starts: int | None = None,
    initial: Float[Array, "landmarks 2"] | None = None,
) -> Prediction:
    """Find the landmarks in one crop. Pure: use it under `jit`, `vmap`, `scan` and `grad`.

    With several `starts` the result is their median (section 3.3 of the paper). `initial`, in
    crop pixels, replaces the model's own starts.
    """
    picture = look_at(model, pixels)

    def fit(start: Shape) -> tuple[Shape, Array]:
        shape, evidence = run_stages(model, picture, start)
        return model.framing.to_pixels(shape), model.confidence(evidence)

    if initial is not None:
        return Prediction(*fit(model.framing.to_units(initial)), None)
    shapes = start_shapes(model, starts)
    if len(shapes) == 1:
        return Prediction(*fit(shapes[0]), None)
    fits, confidences = jax.vmap(fit)(shapes)
    points = median(fits)
    spread = jnp.sqrt(jnp.sum((fits - points[None]) ** 2, axis=2).mean(axis=0))
    return Prediction(points, confidences.mean(), spread)
