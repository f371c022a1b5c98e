"""Following one object from one frame to the next, in pure JAX."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from esrjax.cascade.model import Model
from esrjax.cascade.prediction import predict

# Lengths are in box sizes.
_NEIGHBOURHOOD = 0.06
_MOVING = 0.014  # A steady drift of this much is motion, and is followed at once.
_LEAST_GAIN = 0.04
_DRIFT_GAIN = 0.4


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Track:
    """Smoothed landmarks in image pixels, their recent pull, and the last fit's confidence."""

    points: Float[Array, "landmarks 2"]
    drift: Float[Array, "landmarks 2"]
    confidence: Float[Array, ""]

    @classmethod
    def at(cls, points: Float[Array, "landmarks 2"], confidence: Float[Array, ""]) -> Self:
        return cls(points, 0 * points, confidence)


def track_step(
    model: Model,
    track: Track,
    pixels: UInt8[Array, "height width"],
    corner: Float[Array, " 2"],
    step: float | Float[Array, ""],
) -> Track:
    """Fit a new frame's crop from the last shape, and smooth. `corner` and `step` are the crop's.

    The faster a part moves the less it is smoothed, so a still face is steady and a blink is kept.
    """
    found = predict(model, pixels, initial=(track.points - corner[None]) / step)
    pull = found.points * step + corner[None] - track.points
    # Noise changes direction from frame to frame and from point to point. Motion does not.
    apart = jnp.sum((model.mean_shape[:, None] - model.mean_shape[None]) ** 2, axis=2)
    nearness = jax.nn.softmax(-apart / (2 * _NEIGHBOURHOOD**2), axis=1)
    drift = track.drift + _DRIFT_GAIN * (pull - track.drift)
    speed = nearness @ jnp.sum(drift**2, axis=1) / (_MOVING * step * model.framing.box_pixels) ** 2
    gain = jnp.minimum(_LEAST_GAIN + speed**2, 1)[:, None]
    return Track(track.points + gain * pull, drift * (1 - gain), found.confidence)
