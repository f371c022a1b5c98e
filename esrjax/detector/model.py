"""A trained detector, and running it on one level of an image's pyramid."""

import math
from dataclasses import dataclass, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from esrjax._base.errors import InputError
from esrjax.detector.network import OUTPUTS, STRIDE, Network, cell_centres, guess
from esrjax.features.cells import as_planes

LEAST_SIZE = 24.0  # In pixels. A reduced photo is not searched for smaller objects than this.
LEAST_SHARE = 1 / 50  # Nor an enlarged one for those under this share of its size.
LARGE_SHARE = 1 / 4
DOUBT = 0.5


@dataclass(frozen=True)
class Search:
    """What a detector looks for. Sizes are the square roots of areas, in pixels.

    Attributes:
        span: The size at which the network knows the object.
        smallest: The least size of the object in the training photos, with some room.
        largest: The greatest.
        photo: The usual size of those photos.
        width: The object's width in its frame, whose size is 1.
        height: Its height.
        colour: Whether the network reads colour. It does less well without.
    """

    span: float
    smallest: float
    largest: float
    photo: float
    width: float = 1.0
    height: float = 1.0
    colour: bool = False

    def sizes_in(self, height: int, width: int) -> tuple[float, float]:
        """The least and the greatest size to look for in an image.

        One of another size may show the same scene in other pixels, or another field of view in
        the same pixels. The range covers both.
        """
        size = math.sqrt(height * width)
        zoom = size / self.photo
        least = max(self.smallest * min(zoom, 1), min(self.smallest, LEAST_SIZE))
        least = max(least, min(size * LEAST_SHARE, self.smallest * zoom))
        return least, min(self.largest * max(zoom, 1), 1.25 * max(height, width))

    def doubt(self, shares: np.ndarray) -> np.ndarray:
        """What to take off the scores of guesses whose sizes are these shares of the image's.

        The smaller they are, the more places there are for a false alarm.
        """
        usual = min(self.smallest / self.photo, LARGE_SHARE)
        return DOUBT * np.log(np.maximum(usual / shares, 1))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    """The part of a model that finds its object.

    Attributes:
        network: Its layers, with 8-bit weights.
        placement: The cascade's frame, in the units of the frame that the network gives.
        search: What it looks for. This is static, as are the terms.
        terms: The conditions of use, if they are not those of the rest of the model.
    """

    network: Network
    placement: Float[Array, "2 3"]
    search: Search = jax.tree.static()
    terms: str = jax.tree.static(default="")

    def stricter(self, cut: float) -> Self:
        """A copy whose scores are all lower by `cut`."""
        *body, head = self.network
        bias = np.asarray(head.bias) - np.eye(OUTPUTS, dtype=np.float32)[0] * np.float32(cut)
        return replace(self, network=(*body, replace(head, bias=jax.device_put(bias))))

    def __repr__(self) -> str:
        weights = sum(jnp.size(layer.codes) for layer in self.network)
        return f"Detector({len(self.network)} layers, {weights:,} weights)"


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Detections:
    """A guess for every 8 × 8 pixels. Neighbours guess at the same object.

    Attributes:
        scores: The log odds that the object is there.
        frames: Matrices that take the object's own units to pixels. The last column is the centre.
    """

    scores: Float[Array, "rows columns"]
    frames: Float[Array, "rows columns 2 3"]


def detect(detector: Detector, pixels: UInt8[Array, "height width *rgb"]) -> Detections:
    """Look for objects of about `detector.search.span` pixels. Pure: use it under `jit` and `vmap`.

    It sees sizes within a third of an octave. `align_all` runs it on a pyramid.

    Args:
        detector: A model's `detector`.
        pixels: A grey or RGB image, whose sides are multiples of 8.

    >>> small = portrait()[:576:6, :480:6]
    >>> found = esrjax.detect(esrjax.pretrained().detector, small)
    >>> found.frames.shape, bool(found.scores.max() > 0)
    ((12, 10, 2, 3), True)
    """
    shaped = pixels.ndim > 1 and pixels.shape[2:] in ((), (3,))
    if not shaped or pixels.dtype != jnp.uint8 or any(side % STRIDE for side in pixels.shape[:2]):
        raise InputError(
            f"expected grey or RGB uint8 pixels whose sides are multiples of {STRIDE}, not "
            f"{pixels.dtype} of {pixels.shape}. Use jax.vmap for a batch."
        )
    planes = jnp.moveaxis(jnp.atleast_3d(pixels), -1, 0)
    with jax.default_matmul_precision("highest"):
        guesses = guess(detector.network, as_planes(planes, colour=detector.search.colour)[None])
    score, offset, log_size, direction, lie = (part[0] for part in guesses)
    x, y = jnp.moveaxis(cell_centres(*score.shape) + STRIDE * offset, -1, 0)
    size = detector.search.span * jnp.exp(jnp.clip(log_size, -1, 1))
    a, b = size[None] * _heading(direction, lie)
    return Detections(score, jnp.stack([a, -b, x, b, a, y], axis=-1).reshape(*x.shape, 2, 3))


def _heading(direction: Array, lie: Array) -> Float[Array, "2 ..."]:
    """The unit vector that halves the angle of `lie`, on the side that `direction` points to.

    A direction plus its mirror image about that line lies along the line.
    """
    (x, y), (c, s) = (jnp.moveaxis(pair, -1, 0) for pair in (direction, lie))
    length = jnp.sqrt(c * c + s * s)
    along = jnp.stack([(length + c) * x + s * y + 1e-12, s * x + (length - c) * y])
    return along / jnp.sqrt(along[0] ** 2 + along[1] ** 2)[None]
