"""Small views of the scenes, drawn afresh for every step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Complex, Float, Int, PRNGKeyArray

from compress import take
from esrjax.features.cells import as_planes
from esrjax.learning.detection.scenes import OCTAVES, Scenes

SIDE = 72
MIDDLE = (SIDE - 1) / 2 * (1 + 1j)

_ABOUT_OBJECTS = 0.6
_ABOUT_MISTAKES = 0.2
_OCTAVES_OFF = 0.42
_FAR_OFF = 0.12  # The share of views that show their object at a size where it is not to be found.
_STRAY = 14.0  # In pixels of the canvas.
_STRETCH = 0.03
_BLURRED = 0.15
_COVERED = 0.25
_GREY = 0.15  # So that a detector of colour does not fail on a grey photo.


class Spots(NamedTuple):
    """Places in the scenes, each with the distance there between a canvas's pixels."""

    photo: Int[Array, "..."]
    centre: Complex[Array, "..."]
    step: Float[Array, "..."]


class Views(NamedTuple):
    """A canvas's point `z`, from its middle, shows `centre + along * z + against * conj(z)`."""

    photo: Int[Array, "..."]
    centre: Complex[Array, "..."]
    along: Complex[Array, "..."]
    against: Complex[Array, "..."]
    recalled: Bool[Array, "..."]

    @property
    def area(self) -> Float[Array, "..."]:
        """Of a canvas's pixel in the photo. It is negative for a mirrored view."""
        return abs(self.along) ** 2 - abs(self.against) ** 2

    @property
    def step(self) -> Float[Array, "..."]:
        return jnp.sqrt(abs(self.area))

    def to_photo(self, places: Complex[Array, "..."]) -> Array:
        z = places - MIDDLE
        return self.centre + self.along * z + self.against * z.conj()

    def onto_canvas(self, vectors: Complex[Array, "..."]) -> Array:
        return (self.along.conj() * vectors - self.against * vectors.conj()) / self.area


def anywhere(scenes: Scenes, uniform: Float[Array, "4 views"]) -> Spots:
    """Most at the finer levels, as most of a pyramid's cells are."""
    photo = _one_of(scenes.searched, uniform[0])
    (least, most), (_, width, height) = scenes.sizes[photo].T, scenes.octaves[photo, 0].T
    size = least * (most / least) ** (uniform[3] ** 2)
    return Spots(photo, uniform[1] * width + 1j * uniform[2] * height, size / scenes.search.span)


def draw_views(scenes: Scenes, mistakes: Spots, count: int, key: PRNGKeyArray) -> Views:
    """Views about objects, about earlier mistakes, and anywhere."""
    uniform = jax.random.uniform(key, (15, count), jnp.float32)
    choice, mirror, gentle, far = uniform[4:8]
    zoom, spin, x, y, *stretch = 2 * uniform[8:14] - 1
    chosen, mistake = _one_of(scenes.wanted, choice), (choice * len(mistakes.photo)).astype("i4")
    step = abs(scenes.axes[chosen]) / scenes.search.span
    objects = Spots(scenes.photos[chosen], scenes.centres[chosen], step)
    kind = (jnp.arange(count) + uniform[14, 0]) / count
    recalled = kind > 1 - _ABOUT_MISTAKES
    photo, centre, step = jax.tree.map(
        lambda a, b, c: jnp.select([kind < _ABOUT_OBJECTS, recalled], [a, b[mistake]], c),
        objects,
        mistakes,
        anywhere(scenes, uniform[:4]),
    )
    step *= 2 ** (zoom * jnp.where(far < _FAR_OFF, 2, _OCTAVES_OFF))
    # Where the angle is limited, most objects are near the usual one.
    spin *= scenes.turn * jnp.where((gentle < 0.6) & (scenes.turn < 3), 0.3, 1)
    along = step * jnp.exp(1j * spin)
    against = along * 2 * _STRETCH * (stretch[0] + 1j * stretch[1])
    mirrored = scenes.mirror & (mirror < 0.5)
    along, against = jnp.where(mirrored, -against, along), jnp.where(mirrored, -along, against)
    return Views(photo, centre + step * _STRAY * (x + 1j * y), along, against, recalled)


def paint(scenes: Scenes, view: Views, key: PRNGKeyArray) -> Float[Array, "planes side side"]:
    """One view's canvas, in another light, and at times blurred or partly covered."""
    uniform = jax.random.uniform(key, (15,), jnp.float32)
    blurred, covered, gain, curve, noise, shade, vivid, seed = uniform[:8]
    y, x = jnp.indices((SIDE, SIDE), jnp.float32)
    octave = jnp.log2(view.step / 0.95) + (blurred < _BLURRED)
    planes = _sampled(scenes, view, jnp.clip(octave, 0, OCTAVES - 1).astype(jnp.int32), x + 1j * y)
    if scenes.search.colour:
        planes = jax.lax.optimization_barrier(planes) * (0.8 + 0.4 * uniform[12:, None, None])
        grey = as_planes(planes, colour=False)
        planes = jnp.maximum(grey + (planes - grey) * (vivid > _GREY) * (0.4 + vivid), 0)
    left, top, wide, high = uniform[8:12] * SIDE
    cover = (abs(x - left) < 3 + wide / 8) & (abs(y - top) < 3 + high / 8) & (covered < _COVERED)
    planes = jnp.where(cover[None], 255 * shade, planes)
    planes += (2 * curve - 1) * 0.7 * planes * (1 - planes / 255)
    return abs(planes * 2 ** (1.6 * gain - 1.2) + 10 * noise**3 * _grain(x, y, seed)[None])


def _grain(x: Array, y: Array, seed: Array) -> Array:
    """Noise from −1 to 1 by a cheap hash. True random bits would take longer than the warp."""
    bits = (x + SIDE * y + 2**22 * seed).astype(jnp.uint32) * jnp.uint32(0x9E3779B1)
    bits = (bits ^ (bits >> 15)) * jnp.uint32(0x85EBCA6B)
    return (bits >> 16).astype(jnp.int32).astype(jnp.float32) / 2**15 - 1


def _sampled(scenes: Scenes, view: Views, octave: Array, places: Array) -> Array:
    """Bilinear samples, with the photo's edge repeated."""
    start, width, height = scenes.octaves[view.photo, octave]
    spots = (view.to_photo(places) + 0.5 + 0.5j) * 0.5**octave - 0.5 - 0.5j
    x, y = jnp.clip(spots.real, 0, width - 1), jnp.clip(spots.imag, 0, height - 1)
    column = jnp.minimum(x.astype(jnp.int32), width - 2)
    row = jnp.minimum(y.astype(jnp.int32), height - 2)
    index, across, down = jax.lax.optimization_barrier(
        (start + row * width + column, x - column, y - row)
    )

    corners = [take(scenes.pixels, index + step) for step in (0, 1, width, width + 1)]
    if scenes.search.colour:
        corners = jax.lax.optimization_barrier(corners)
    shifts = np.array([0, 8, 16] if scenes.search.colour else [0], np.uint8)[:, None, None]
    a, b, c, d = (((each[None] >> shifts) & 255).astype("i4").astype("f4") for each in corners)
    above, below = a + across[None] * (b - a), c + across[None] * (d - c)
    return above + down[None] * (below - above)


def _one_of(mask: Bool[Array, " n"], uniform: Float[Array, " views"]) -> Int[Array, " views"]:
    ranks = jnp.cumsum(mask, dtype=jnp.int32)
    return jnp.searchsorted(ranks, (uniform * ranks[-1]).astype(jnp.int32), side="right")
