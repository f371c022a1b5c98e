"""The one way from a file's records to a `Dataset`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from esrjax._base.errors import InputError, listed
from esrjax.data.axes import Axes
from esrjax.data.dataset import Dataset, stacked_points
from esrjax.data.headers import Header, read_header
from esrjax.data.landmark_names import Names, common_order, worth_keeping
from esrjax.geometry.boxes import around, centres, sizes

logger = logging.getLogger(__name__)

# What tools and people write for both coordinates of a landmark that is missing.
_PLACEHOLDERS = (-1, -99, -999, -9999, -99999, -999999, 9999, 99999, 999999)
_UNKNOWN = Header((1, 1))


@dataclass(slots=True, eq=False)
class Record:
    """One object, in its file's coordinates.

    Attributes:
        label: What messages call it.
        image: Its image, which need not exist.
        points: With NaN for a missing landmark.
        box: (left, top, right, bottom), if it has one.
        notes: Whatever else the file says of it.
        names: Its own points' names, where each record lists those that it has.
        size: Its image's width and height, where the file states them.
    """

    label: str
    image: Path | np.ndarray
    points: np.ndarray
    box: Sequence[float] | np.ndarray | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)
    names: Names | None = None
    size: tuple[int, int] | None = None


@dataclass(frozen=True, eq=False)
class Annotations:
    """What a reader has found. `Dataset` describes the fields that it shares."""

    records: list[Record]
    files: Sequence[Path]
    axes: Axes = field(default_factory=Axes)
    landmark_names: Sequence[str] = ()
    mirror: Sequence[int] = ()
    backgrounds: Sequence[Path] = ()


def as_dataset(found: Annotations, *, lenient: bool = False) -> Dataset:
    """With `lenient`, points that cannot be placed for want of their image are left unlabelled."""
    if not (records := found.records):
        raise InputError("it holds no labelled object.")
    labels = [record.label for record in records]
    points, names = _matched_by_name(found)
    x, y = points[..., 0], points[..., 1]
    points[(x == y) & np.isin(x, _PLACEHOLDERS)] = np.nan
    boxes = np.array([(np.nan,) * 4 if r.box is None else r.box for r in records], float)

    headers = _headers(found, ~np.isnan(x).all(axis=1) | ~np.isnan(boxes[:, 0]), lenient)
    if found.axes.need_size:
        lost = [header is None for header in headers]
        points[lost] = boxes[lost] = np.nan
    elif np.isfinite(x).sum() > 1 and np.nanmax(np.abs(points)) <= 1:
        raise InputError(
            "every coordinate lies between -1 and 1, so they are not pixels. Multiply fractions by "
            "the image's width and height, or give the landmarks before any Procrustes fit."
        )
    axes = found.axes
    if any(record.size for record in records):
        axes, headers = replace(axes, stored=True), _as_labelled(records, headers)
    placement = axes.on([header or _UNKNOWN for header in headers])
    points = placement.to_pixels(points)
    return Dataset(
        [record.image for record in records],
        points,
        _with_stand_ins(placement.to_pixels(boxes), points, labels),
        labels,
        worth_keeping(names),
        [record.notes for record in records],
        found.mirror,
        found.backgrounds,
        found.files,
    )


def _matched_by_name(found: Annotations) -> tuple[np.ndarray, Sequence[str]]:
    records = found.records
    if records[0].names is None:
        shapes, labels = [r.points for r in records], [r.label for r in records]
        return stacked_points(shapes, labels), found.landmark_names
    groups: dict[Names, list[int]] = {}
    for index, record in enumerate(records):
        groups.setdefault(record.names or (), []).append(index)
    uses = {own: [records[index].label for index in group] for own, group in groups.items()}
    names, places = common_order(uses, found.landmark_names)
    points = np.full((len(records), len(names), 2), np.nan)
    for own, group in groups.items():
        if own:
            points[np.ix_(group, places[own])] = [records[index].points for index in group]
    return points, names


def _headers(found: Annotations, placed: np.ndarray, lenient: bool) -> list[Header | None]:
    """Each record's, if its coordinates depend on it and it can be read."""
    known: dict[Path, Header | None] = {}

    def header(record: Record) -> Header | None:
        if isinstance(record.image, np.ndarray):
            return Header(record.image.shape[1::-1])
        if record.image not in known:
            try:
                known[record.image] = read_header(record.image)
            except InputError as error:
                if found.axes.need_size and not lenient:
                    raise InputError(f"{record.label}: {error}") from None
                known[record.image] = None  # Whoever needs the image will report it.
        return known[record.image]

    always = found.axes.need_size or found.axes.stored
    return [
        header(record) if used and (always or record.size) else None
        for record, used in zip(found.records, placed)
    ]


def _as_labelled(records: list[Record], headers: list[Header | None]) -> list[Header | None]:
    """Each image as its labeller saw it: the size on file tells whether EXIF was heeded.

    It cannot tell for a square image or a half turn. Those go as the file's other images do.
    """
    told: dict[int, bool] = {}
    for index, (record, header) in enumerate(zip(records, headers)):
        if header and record.size:
            if record.size not in (header.size, header.stored):
                raise InputError(
                    "{} was labelled at {} × {} pixels, but its image is {} × {}. Restore the "
                    "image, or scale the labels.".format(record.label, *record.size, *header.size)
                )
            if header.size != header.stored:
                told[index] = record.size == header.stored
    usual = bool(told) and all(told.values())
    return [
        header if header is None or told.get(index, usual) else Header(header.size)
        for index, header in enumerate(headers)
    ]


def _with_stand_ins(boxes: np.ndarray, points: np.ndarray, labels: list[str]) -> np.ndarray | None:
    """A record that has no box gets one that lies around its points as the others' do."""
    if not np.nan_to_num(sides := boxes[:, 2:] - boxes[:, :2]).any():
        return None
    lacking = np.isnan(boxes).all(axis=1) | (np.abs(sides) < 2).all(axis=1)  # A stray click.
    if lacking.all() or not lacking.any():
        return boxes
    tight = around(points) if points.size else np.full_like(boxes, np.nan)
    middle, span = np.tile(centres(tight), 2), np.hypot(*(tight[:, 2:] - tight[:, :2]).T)[:, None]
    like = ~lacking & (span[:, 0] > 0)
    padding = np.median((boxes - tight)[like] / span[like], axis=0) if like.any() else np.nan
    usual = np.median(sizes(boxes[~lacking])) * np.array([-0.5, -0.5, 0.5, 0.5])
    stand_ins = tight + padding * span
    sound = (stand_ins[:, 2:] > stand_ins[:, :2] + 2).all(axis=1, keepdims=True)
    stand_ins = np.where(sound, stand_ins, np.nan_to_num(middle) + usual)
    logger.warning(
        "For want of a box, one is drawn around the points of %s.",
        listed(label for label, lacks in zip(labels, lacking) if lacks),
    )
    return np.where(lacking[:, None], stand_ins, boxes)


def chosen(what: str, wanted: str | None, choices: Mapping[Any, str]) -> Any:
    """The key of the one choice that is `wanted` by its name or its key, or of the only one."""
    keys = [
        key
        for key, name in choices.items()
        if wanted is None or str(wanted).casefold() in (name.casefold(), str(key))
    ]
    if len(keys) != 1:
        raise InputError(f"choose one {what} with --{what}: {listed(choices.values(), 20)}.")
    return keys[0]
