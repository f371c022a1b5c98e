"""What each cell of a canvas should guess, and how far off it is."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Complex, Float

from esrjax.detector.network import STRIDE, Guesses, cell_centres
from esrjax.geometry.frames import as_complex
from esrjax.learning.detection.canvases import MIDDLE, SIDE, Views
from esrjax.learning.detection.scenes import Scenes

CELLS = SIDE // STRIDE

_NEAREST = 12  # The most objects that bear on one canvas.
_CENTRED = 6.0  # In pixels. Every place is this near to some cell.
_ON_LEVEL = 0.26  # Of the log size. Levels are 0.35 apart.
_NEAR = 0.36  # Of the object's size.
_NEAR_LEVEL = 0.6
_FOCUS = 1.5


class Targets(NamedTuple):
    """Cells that are `near` an object but not `centred` on it may score as they like."""

    centred: Bool[Array, "..."]
    near: Bool[Array, "..."]
    background: Bool[Array, "..."]
    angled: Bool[Array, "..."]
    offset: Complex[Array, "..."]
    axis: Complex[Array, "..."]


def targets_of(scenes: Scenes, view: Views) -> Targets:
    """For each cell of one view, of the object that is nearest in place and size."""
    own = scenes.first_object[view.photo] + jnp.arange(scenes.crowd, dtype=jnp.int32)
    centres = view.onto_canvas(scenes.centres.at[own].get(mode="clip") - view.centre)
    centres = jnp.where(own < scenes.first_object[view.photo + 1], centres, 1e6)
    nearest = jax.lax.top_k(-abs(centres), min(_NEAREST, scenes.crowd))[1]
    own, centres = jnp.minimum(own[nearest], len(scenes.axes) - 1), centres[nearest] + MIDDLE
    # The y axis is the one that a mirror leaves as it is.
    axes = view.onto_canvas(1j * scenes.axes[own]) / (1j * scenes.search.span)
    offsets = centres[None, None] - as_complex(cell_centres(CELLS, CELLS))[..., None]
    off_level = abs(jnp.log(abs(axes)))
    reach = jnp.maximum(_NEAR * scenes.search.span * abs(axes), _CENTRED)
    apart = jnp.where((off_level < _NEAR_LEVEL)[None, None], abs(offsets) / reach[None, None], 9)
    which, background = apart.argmin(axis=-1), apart.min(axis=-1) > 1
    offset = jnp.take_along_axis(offsets, which[..., None], axis=-1)[..., 0]
    near = ~background & scenes.wanted[own][which]
    centred = near & (abs(offset) < _CENTRED) & (off_level[which] < _ON_LEVEL)
    angled = scenes.angled[own][which]
    return Targets(centred, near, background, angled, offset / STRIDE, axes[which])


def losses(guesses: Guesses, targets: Targets) -> Float[Array, " 2"]:
    """The focal loss of the scores (Lin et al., 2017), and the absolute error of the frames."""
    margin = jnp.where(targets.centred, guesses.score, -guesses.score)
    focal = -jax.nn.log_sigmoid(margin) * jnp.exp(_FOCUS * jax.nn.log_sigmoid(-margin))
    focal = jnp.where(targets.centred | targets.background, focal, 0)

    def gap(pair: Array, target: Array) -> Array:
        return abs(pair[..., 0] - target.real) + abs(pair[..., 1] - target.imag)

    size, heading = abs(targets.axis), jnp.sign(targets.axis)
    angle = gap(guesses.direction, heading) + gap(guesses.lie, heading**2)
    error = gap(guesses.offset, targets.offset) + 3 * abs(guesses.log_size - jnp.log(size))
    error += 0.5 * targets.angled * angle
    error = jnp.where(targets.near, error, 0) * jnp.where(targets.centred, 0.5, 0.1)
    return jnp.stack([focal.sum(), error.sum()])
