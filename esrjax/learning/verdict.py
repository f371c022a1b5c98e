"""What counts as a good fit, and whether training has reached it."""

from dataclasses import dataclass
from typing import Any, Self

import jax

from esrjax._base.arrays import AnyArray, known_mean, median_where, namespace
from esrjax.learning.examples import Examples
from esrjax.learning.state import LEAST_EXTENT

# In object sizes.
LOST = 0.12
_CLOSE = 0.015  # Good even where the objects hardly differ from the mean shape.
_OF_UNMOVED = 0.8  # A good fit has at most this share of the mean shape's error.


def distances(shapes: AnyArray, truth: AnyArray) -> AnyArray:
    return known_mean(namespace(shapes, truth).linalg.norm(shapes - truth, axis=2), axis=1)


def object_size(examples: Examples) -> Any:
    """In box units. A box bears on its object's size, but the whole image does not."""
    xp = namespace(examples.truth)
    spans = (xp.nanmax(examples.truth, axis=1) - xp.nanmin(examples.truth, axis=1)).max(axis=1)
    span = median_where(spans, examples.training)
    return xp.where(
        (examples.framing.boxes == "image") & (span > 0), span, xp.maximum(span, LEAST_EXTENT)
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Verdict:
    """The median error of some fits, and of the mean shape in their place, in object sizes."""

    error: Any
    unmoved: Any

    @classmethod
    def of(cls, fits: AnyArray, mean_shape: AnyArray, examples: Examples) -> Self:
        """Of the examples that are held out, or of the training ones if none is."""
        rows = examples.held_out | (examples.training & ~examples.held_out.any())
        size = object_size(examples)
        errors = (distances(shapes, examples.truth) for shapes in (fits, mean_shape[None]))
        return cls(*(median_where(each, rows) / size for each in errors))

    @property
    def headroom(self) -> Any:
        """How many times larger the error could be, and still be good."""
        good = namespace(self.unmoved).clip(_OF_UNMOVED * self.unmoved, _CLOSE, LOST)
        return good / (self.error + 1e-9)

    @property
    def failed(self) -> Any:
        return self.headroom < 1
