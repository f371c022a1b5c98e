"""What a detector learns from."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Complex, Float, Int, UInt

from esrjax.detector.model import Search

OCTAVES = 8


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Scenes:
    """A pytree of photos and their objects, as `esrjax.scenes` makes it.

    Places are complex numbers, in the pixels of a photo's first octave.

    Attributes:
        pixels: Every octave of every photo, end to end. One in colour is four bytes of RGBA.
        octaves: Each one's start in `pixels`, its width and its height.
        sizes: The least and the greatest size of object that each photo is searched for.
        searched: The photos in which every object is labelled, so that all else is background.
        first_object: Where each photo's objects begin, and where the last photo's end.
        centres: Each object's centre.
        axes: Its x axis, whose length is its size.
        photos: Its photo.
        wanted: False for one that is neither to be found nor to be taken for background.
        angled: Whether its angle is known.
        turn: Photos are shown turned by up to this many radians.
        search: What the detector will look for. This and the rest are static.
        crowd: The most objects in a photo.
        mirror: Whether photos are shown mirrored too.
    """

    pixels: UInt[Any, " pixels"]
    octaves: Int[Any, "photos octaves 3"]
    sizes: Float[Any, "photos 2"]
    searched: Bool[Any, " photos"]
    first_object: Int[Any, " photos+1"]
    centres: Complex[Any, " objects"]
    axes: Complex[Any, " objects"]
    photos: Int[Any, " objects"]
    wanted: Bool[Any, " objects"]
    angled: Bool[Any, " objects"]
    turn: Float[Any, ""]
    search: Search = jax.tree.static()
    crowd: int = jax.tree.static()
    mirror: bool = jax.tree.static()

    def __repr__(self) -> str:
        return f"Scenes(photos={jnp.size(self.searched)}, objects={jnp.size(self.wanted)})"
