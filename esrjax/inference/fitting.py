"""Running the cascade on crops, and bringing its results back into their images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from esrjax._base.compilation import compile_for_one_crop, in_chunks, near_at_hand, over_crops
from esrjax._base.forking import refuse_in_forked_child
from esrjax.cascade.model import Model
from esrjax.cascade.prediction import predict, start_count
from esrjax.data.crops import Crop, cut_frame
from esrjax.geometry.frames import Frames

_FEW = 16  # Crops that are aligned sooner than threads would start.
_copies: WeakKeyDictionary[Model, Model] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where the landmarks are. For a batch, each field has a leading axis.

    Attributes:
        points: In image pixels.
        confidence: From 0 to 1.
        spread: Each landmark's scatter over several starts, in pixels. `None` for one start.
        uncertainty: Each landmark's expected error, in pixels. `None` for a model of format 1.
    """

    points: Float[np.ndarray, "*batch landmarks 2"]
    confidence: Any  # A float, or an array of them for a batch.
    spread: Float[np.ndarray, "*batch landmarks"] | None = None
    uncertainty: Float[np.ndarray, "*batch landmarks"] | None = None

    def __getitem__(self, chosen: Any) -> Self:
        """Some of a batch."""
        return type(self)(**jax.tree.map(lambda part: part[chosen], vars(self)))

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        return cls(**jax.tree.map(lambda *parts: np.concatenate(parts), *map(vars, batches)))


def align_crop(model: Model, crop: Crop, starts: int | None = None) -> Alignment:
    refuse_in_forked_child("aligning")
    row = _one_row(model, crop.pixels, starts)
    points, confidence, *lengths = _in_image(model, row, *crop.as_complex)
    return Alignment(points, float(confidence), *lengths)


def align_crops(model: Model, crops: Sequence[Crop], *, starts: int | None = None) -> Alignment:
    """The landmarks, in their images, of crops that are already cut."""
    return align_each(model, lambda rows: crops[rows.start : rows.stop], len(crops), starts)


def align_frames(
    model: Model, image: np.ndarray, frames: Frames, starts: int | None = None
) -> Alignment:
    """The landmarks in each of one image's frames."""

    def crops_of(rows: range) -> list[Crop]:
        return [cut_frame(image, frames[row].tolist(), model.framing) for row in rows]

    return align_each(model, crops_of, len(frames), starts)


def align_each(
    model: Model, crops_of: Callable[[range], Sequence[Crop]], count: int, starts: int | None
) -> Alignment:
    """For `count` crops, which are cut only as they are needed."""
    refuse_in_forked_child("aligning")
    if not count:
        lengths, several = np.empty((0, model.landmarks)), start_count(model, starts) > 1
        spread, uncertainty = (lengths if has else None for has in (several, model.uncertainty))
        return Alignment(np.empty((0, model.landmarks, 2)), np.empty(0), spread, uncertainty)
    places = np.empty((3, count, 1), complex)

    def pixels_of(rows: range) -> list[np.ndarray]:
        crops = crops_of(rows)
        places[:, rows, 0] = np.transpose([one.as_complex for one in crops])
        return [one.pixels for one in crops]

    if count <= _FEW:
        rows = np.array([_one_row(model, pixels, starts) for pixels in pixels_of(range(count))])
    else:
        predictor, shape = _batch_predictor(), (count, model.framing.height, model.framing.width)
        bare, starts = model.bare(), start_count(model, starts)
        rows = in_chunks(lambda *chunk: predictor(bare, *chunk, starts), pixels_of, shape)
    return Alignment(*_in_image(model, rows, *places))


def _in_image(model: Model, rows: np.ndarray, *place: Any) -> tuple[Any, ...]:
    """The fields of an `Alignment` from one `_row` or many. NumPy is slow on pairs of numbers."""
    (corner, across, down), count = place, model.landmarks
    rows, end = rows.astype(float), 2 * count
    points = rows[..., :end:2] * across + rows[..., 1:end:2] * down + corner
    lengths, has_uncertainty = rows[..., end + 1 :] * abs(down), model.uncertainty is not None
    spread = lengths[..., :count] if lengths.shape[-1] > count * has_uncertainty else None
    uncertainty = lengths[..., -count:] if has_uncertainty else None
    return points[..., None].view(float), rows[..., end], spread, uncertainty


def _row(model: Model, pixels: Array, starts: int | None) -> Array:
    """A prediction as one array, which comes back to the host faster than three."""
    return jnp.concatenate(
        [part.ravel() for part in jax.tree.leaves(predict(model, pixels, starts=starts))]
    )


def at_hand(model: Model) -> Model:
    """A bare copy for programs of one crop, which is kept for as long as the model is."""
    if (copy := _copies.get(model)) is None:
        copy = _copies[model] = near_at_hand(model.bare())
    return copy


def _one_row(model: Model, pixels: np.ndarray, starts: int | None) -> np.ndarray:
    return np.asarray(_predictor()(at_hand(model), pixels, start_count(model, starts)))


@cache
def _predictor() -> Any:
    return compile_for_one_crop(_row, static_argnums=2)


@cache
def _batch_predictor() -> Any:
    return over_crops(_row, static_argnums=3)
