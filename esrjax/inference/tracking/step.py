"""Following one object from one frame to the next, in pure JAX."""

from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from numpy.typing import ArrayLike

from esrjax._base.arrays import product
from esrjax.cascade.model import Model
from esrjax.cascade.prediction import predict
from esrjax.geometry.framing import UNTURNED
from esrjax.geometry.similarity import Shape, placed
from esrjax.inference.tracking import flow

# Lengths are in box sizes.
_NEIGHBOURHOOD = 0.06
_MOVING = 0.014  # A steady pull of this much is motion that the flow has missed.
_LEAST_GAIN = 0.08
_DRIFT_GAIN = 0.4
_SHARED_BY_ALL = 0.1
_FLOW_NOISE = 0.4  # In crop pixels.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Track:
    """One object's state between frames. `Track.at` makes the first.

    Attributes:
        points: Smoothed landmarks, in image pixels.
        confidence: That of the last fit.
        drift: The fits' recent pull on the points.
        patches: The image around the points, to find them again by.
        fits: The number of frames so far.
        uncertainty: That of the last fit, in image pixels. NaN for a model of format 1.
    """

    points: Shape
    confidence: Float[Array, ""]
    drift: Shape
    patches: flow.Patches
    fits: Float[Array, ""]
    uncertainty: Float[Array, " landmarks"]

    @classmethod
    def at(cls, points: Shape, confidence: Float[Array, ""]) -> Self:
        """A track whose next fit takes the place of `points`."""
        blank = np.zeros((len(points), flow.SIDE, flow.SIDE), np.float32)
        return cls(points, confidence, 0 * points, blank, np.float32(0), 0 * points[:, 0])  # type: ignore[arg-type]


def track_step(
    model: Model,
    track: Track,
    pixels: UInt8[Array, "height width"],
    corner: Float[Array, " 2"],
    step: float | Float[Array, ""],
    axes: ArrayLike = UNTURNED,
) -> Track:
    """Follow the object into a new frame. Pure: use it under `jit` and `scan`.

    The points move as the image does, and then a share of the way to a fresh fit. That share is
    small unless fits keep pulling one way, so a still face is steady and a blink is kept.

    Args:
        model: A trained model.
        track: The state after the last frame.
        pixels: The new frame's `Crop.pixels`, cut around the last points.
        corner: That crop's `corner`.
        step: That crop's `step`.
        axes: That crop's `axes`.

    >>> crop = esrjax.crop(model, data.images[0], data.boxes[0])
    >>> track = esrjax.Track.at(jnp.float32(data.points[0]), 1.0)
    >>> esrjax.track_step(model, track, crop.pixels, crop.corner, crop.step).points.shape
    (7, 2)
    """
    corner, step = jnp.asarray(corner, jnp.float32)[None], jnp.float32(step)
    axes = jnp.asarray(axes, jnp.float32)
    apart = jnp.sum((model.mean_shape[:, None] - model.mean_shape[None]) ** 2, axis=2)
    nearness = jax.nn.softmax(-apart / (2 * _NEIGHBOURHOOD**2), axis=1)
    sharing = nearness + _SHARED_BY_ALL / len(nearness)
    points = product(track.points.astype(jnp.float32) - corner, axes.T) / step
    carried = flow.carried(points, track.patches, pixels, sharing)
    points = placed(points, carried)
    # All the patches together show how the whole has moved. Those of one part are noisier.
    bend = carried - points
    size = nearness @ jnp.sum(bend**2, axis=1, keepdims=True)
    points += bend * size**2 / (size**2 + _FLOW_NOISE**4)

    # The cascade has learnt only from starts near the mean. From the last shape itself it would
    # leave errors of deformation as they are, and they would add up.
    found = predict(model, pixels, initial=placed(model.mean_shape, points))
    pull = found.points - points
    # Noise changes direction from frame to frame and from point to point. Motion does not.
    drift = track.drift + _DRIFT_GAIN * (step * product(pull, axes) - track.drift)
    speed = nearness @ jnp.sum(drift**2, axis=1) / (_MOVING * step * model.framing.box_pixels) ** 2
    gain = jnp.minimum(jnp.maximum(_LEAST_GAIN, 1 / (track.fits + 1)) + speed**2, 1)[:, None]
    points += gain * pull
    return Track(
        product(points, axes) * step + corner,
        found.confidence,
        drift * (1 - gain),
        flow.patches_at(pixels, points),
        track.fits + 1,
        step * (jnp.nan * gain[:, 0] if found.uncertainty is None else found.uncertainty),
    )
