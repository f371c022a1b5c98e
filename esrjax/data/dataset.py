"""Annotated images."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from esrjax._base.errors import InputError, blaming
from esrjax._base.threads import ordered_map
from esrjax.data.images import ImageLike, as_image
from esrjax.geometry.boxes import BoxLike, as_box
from esrjax.geometry.symmetry import is_mirror

MAX_LANDMARKS = 2000


@dataclass(frozen=True, eq=False, init=False)
class Dataset:
    """Records of an image, its landmarks and, optionally, a box. A photo may have several.

    Args:
        images: Arrays or paths. Files are read when needed, and not kept.
        points: Each record's landmarks in pixels, with NaN for one that is not labelled.
        boxes: Each record's (left, top, right, bottom), or None.
        names: What messages call the records.
        landmark_names: A name for each landmark, or none at all.
        notes: Whatever else a format says of each record, such as a TPS `ID`.
        mirror: The landmark that each becomes in a mirror, if that is known.
        backgrounds: Images that are marked as holding no object.
        files: The annotation files that this was read from.
        format: Their format's name.

    >>> esrjax.Dataset([portrait()], [[(222, 192), (305, 188)]], landmark_names=["left", "right"])
    Dataset(1 records of 2 landmarks)
    """

    images: tuple[np.ndarray | Path, ...]
    points: Float[np.ndarray, "records landmarks 2"]
    boxes: Float[np.ndarray, "records 4"] | None
    names: tuple[str, ...]
    landmark_names: tuple[str, ...]
    notes: tuple[Mapping[str, Any], ...]
    mirror: tuple[int, ...]
    backgrounds: tuple[np.ndarray | Path, ...]
    files: tuple[Path, ...]
    format: str

    def __init__(
        self,
        images: Sequence[ImageLike] | np.ndarray,
        points: Sequence[ArrayLike] | np.ndarray,
        boxes: Sequence[BoxLike] | np.ndarray | None = None,
        names: Sequence[str] | None = None,
        landmark_names: Sequence[str] = (),
        notes: Sequence[Mapping[str, Any]] | None = None,
        mirror: Sequence[int] = (),
        backgrounds: Sequence[ImageLike] = (),
        files: Sequence[Path] = (),
        format: str = "",
    ) -> None:
        sources = _sources(images)
        if not sources:
            raise InputError("the dataset has no records.")
        for what, items in {
            "shapes": points,
            "boxes": boxes,
            "names": names,
            "notes": notes,
        }.items():
            if items is not None and len(items) != len(sources):
                raise InputError(f"there are {len(sources)} images but {len(items)} {what}.")
        if names is None:
            names = [
                s.name if isinstance(s, Path) else f"record {i}" for i, s in enumerate(sources)
            ]
        shapes = stacked_points(points, names)
        shapes.flags.writeable = False
        if landmark_names and len(landmark_names) != shapes.shape[1]:
            raise InputError(f"{len(landmark_names)} names for {shapes.shape[1]} landmarks.")
        if len(mirror) and not is_mirror(mirror, shapes.shape[1]):
            raise InputError(f"mirror must pair each of the {shapes.shape[1]} landmarks with one.")
        vars(self).update(
            images=sources,
            points=shapes,
            boxes=None if boxes is None else _stacked_boxes(boxes, names),
            names=tuple(names),
            landmark_names=tuple(landmark_names),
            notes=({},) * len(sources) if notes is None else tuple(notes),
            mirror=tuple(map(int, mirror)),
            backgrounds=_sources(backgrounds),
            files=tuple(files),
            format=format,
        )

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return f"Dataset({len(self)} records of {self.landmarks} landmarks)"

    def __getitem__(self, selection: slice | ArrayLike) -> Self:
        """The records chosen by a slice, a mask or indices."""
        chosen = np.atleast_1d(np.arange(len(self))[selection])  # type: ignore[index]
        return replace(
            self,
            images=tuple(self.images[i] for i in chosen),
            points=self.points[chosen],
            boxes=None if self.boxes is None else self.boxes[chosen],
            names=tuple(self.names[i] for i in chosen),
            notes=tuple(self.notes[i] for i in chosen),
        )

    @property
    def landmarks(self) -> int:
        return self.points.shape[1]

    @property
    def paths(self) -> list[Path]:
        """Each record's image file."""
        if not all(isinstance(image, Path) for image in self.images):
            raise InputError(
                "annotations name image files, but these images are arrays. Save them."
            )
        return list(self.images)  # type: ignore[arg-type]

    @property
    def records_by_photo(self) -> list[list[int]]:
        records: dict[Path | int, list[int]] = {}
        for index, image in enumerate(self.images):
            records.setdefault(image if isinstance(image, Path) else id(image), []).append(index)
        return list(records.values())

    @cached_property
    def known(self) -> np.ndarray:
        """Which landmarks of each record are labelled."""
        known = ~np.isnan(self.points[..., 0])
        known.flags.writeable = False
        return known

    def map_images[T](self, function: Callable[[int, np.ndarray], T]) -> list[T]:
        """`function(record, pixels)` for every record, on all cores, decoding each photo once."""

        def visit(indices: list[int]) -> Iterator[tuple[int, T]]:
            source = self.images[indices[0]]
            pixels = as_image(source) if isinstance(source, Path) else None
            for index in indices:
                with blaming(self.names[index]):
                    yield index, function(index, as_image(source) if pixels is None else pixels)

        visited = ordered_map(lambda indices: list(visit(indices)), self.records_by_photo)
        results = dict(pair for pairs in visited for pair in pairs)
        return [results[index] for index in range(len(self))]


def _sources(images: Sequence[ImageLike] | np.ndarray) -> tuple[Any, ...]:
    return tuple(Path(image) if isinstance(image, str) else image for image in images)


def stacked_points(points: Sequence[ArrayLike] | np.ndarray, names: Sequence[str]) -> np.ndarray:
    """One array. A record without points has none labelled."""
    shapes = []
    for shape, name in zip(points, names):
        try:
            shapes.append(np.asarray(shape, np.float64))
        except (TypeError, ValueError):
            raise InputError(f"{name}: its points are not an array of numbers.") from None
        if shapes[-1].ndim != 2 or shapes[-1].shape[1] != 2:
            raise InputError(f"{name}: points have the shape (L, 2), not {shapes[-1].shape}.")
    counts = Counter(len(shape) for shape in shapes if len(shape))
    usual = counts.most_common(1)[0][0] if counts else 0
    if usual > MAX_LANDMARKS:
        raise InputError(f"{usual:,} landmarks are more than the limit of {MAX_LANDMARKS:,}.")
    stacked = np.full((len(shapes), usual, 2), np.nan)
    for row, shape, name in zip(stacked, shapes, names):
        if len(shape) not in (0, usual):
            raise InputError(
                f"{name} has {len(shape)} points, but most records have {usual}. "
                "Mark a landmark that is missing as such instead of leaving it out."
            )
        row[: len(shape)] = shape
    for index in np.flatnonzero((np.abs(stacked) > 1e7).any(axis=(1, 2))).tolist():
        raise InputError(f"{names[index]}: a point is infinite, or far beyond any image.")
    stacked[np.isnan(stacked[..., 0] + stacked[..., 1])] = np.nan
    return stacked


def _stacked_boxes(boxes: Sequence[BoxLike] | np.ndarray, names: Sequence[str]) -> np.ndarray:
    checked = []
    for box, name in zip(boxes, names):
        with blaming(name):
            checked.append(as_box(box))
    return np.array(checked)
