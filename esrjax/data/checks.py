"""Looking for slips in annotations before they are trained on."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from esrjax._base.arrays import known_mean
from esrjax._base.errors import InputError, listed
from esrjax._base.threads import ordered_map
from esrjax.data.dataset import Dataset
from esrjax.data.headers import read_header
from esrjax.data.images import as_image, fingerprint, grey
from esrjax.geometry.boxes import around, centres, sizes
from esrjax.geometry.schemes import guess_scheme
from esrjax.geometry.similarity import fit_pose, normalised, turn
from esrjax.geometry.symmetry import infer_mirror

logger = logging.getLogger(__name__)

_FEWEST_TO_COMPARE = 5
_DEVIATIONS = 4.0  # Of the logarithm of the distance from the typical shape.
_SAMPLE = 12


def problems(data: Dataset) -> dict[str, list[str]]:
    """What seems wrong, by kind. Each entry names its record."""
    found: dict[str, list[str]] = {"unreadable": [], "duplicates": []}
    extents = np.full((len(data), 2), np.nan)
    seen: dict[str, list[int]] = defaultdict(list)
    tight = around(data.points) if data.landmarks else np.full((len(data), 4), np.nan)

    def look(records: list[int]) -> tuple[tuple[int, ...], str] | InputError:
        try:
            image = as_image(data.images[records[0]])
        except InputError as error:
            return error
        return image.shape[1::-1], fingerprint(image)

    looks = zip(data.records_by_photo, ordered_map(look, data.records_by_photo))
    for index, photo in sorted((index, photo) for records, photo in looks for index in records):
        name, points = data.names[index], data.points[index]
        if isinstance(photo, InputError):
            found["unreadable"].append(str(photo))
            continue
        extents[index], pixels = photo
        same_points = [points.tobytes().hex()] if data.known[index].sum() > 1 else []
        near = np.linalg.norm(centres(tight[seen[pixels]]) - centres(tight[index]), axis=1)
        twins = np.compress(near <= sizes(tight[index]) / 10, seen[pixels]).astype(int).tolist()
        if twins := twins + [twin for key in same_points for twin in seen[key]]:
            found["duplicates"].append(f"{name} repeats {data.names[twins[0]]}")
        for key in (pixels, *same_points):
            seen[key].append(index)
    found |= {"outside": _named(data, _beyond(data, extents) > 0.5)}
    found |= {"placeholders": _named(data, _placeholders(data))} | _odd_shapes(data)
    if seems_upside_down(data):
        found["upside_down"] = [
            "the points fit the images better with y reversed (for CSV, see --y-up)"
        ]
    return found


def check_for_training(data: Dataset) -> None:
    """Stop at labels that cannot be right, and name those that seem wrong."""
    extents = np.empty((len(data), 2))
    for records in data.records_by_photo:
        image = data.images[records[0]]
        extents[records] = (
            read_header(image).size if isinstance(image, Path) else as_image(image).shape[1::-1]
        )
    if np.nanmax(np.abs(data.points)) <= 1 and data.known.sum() > 1:
        raise InputError(
            "no coordinate exceeds 1. Multiply fractions by the image's width and height."
        )
    beyond = _beyond(data, extents)
    within = around(np.where(beyond[..., None] > 0.5, np.nan, data.points))
    # A cut-off object may be labelled past the edge, but not by more than all that shows of it.
    room = np.fmax((within[:, 2:] - within[:, :2]).max(axis=1), extents.min(axis=1) / 4)
    if far := _named(data, beyond > room[:, None]):
        raise InputError(
            f"points lie far outside their image, in {listed(far)}. Correct them, or mark them as "
            "missing. If the images have been resized, the points must be too."
        )
    if zeros := _named(data, _placeholders(data)):
        raise InputError(
            f"(0, 0) seems to stand for a missing point, in {listed(zeros)}. Leave such points "
            "blank, or write them as -1, -1."
        )
    doubts = _odd_shapes(data)["swapped"] + ["y seems reversed"] * seems_upside_down(data)
    if doubts:
        logger.warning("Check these labels, as `esrjax info` does: %s.", listed(doubts))
    if outside := _named(data, beyond > room[:, None] / 4):
        logger.warning("Points lie outside their image, in %s.", listed(outside))


def _named(data: Dataset, points: np.ndarray) -> list[str]:
    """The records and landmarks that a mask marks."""
    return [
        f"{data.names[record]}: landmark {listed(map(str, np.flatnonzero(points[record])))}"
        for record in np.flatnonzero(points.any(axis=1))
    ]


def _beyond(data: Dataset, extents: np.ndarray) -> np.ndarray:
    """How far each point lies past the edge of its image, whose width and height are given."""
    return np.maximum(-0.5 - data.points, data.points + 0.5 - extents[:, None]).max(axis=2)


def _placeholders(data: Dataset) -> np.ndarray:
    """The points at (0, 0), as any format counts, far from where their landmark usually is."""
    suspects: Any = np.isin(data.points, (0, -0.5, -1)).all(axis=2)
    if not data.landmarks:
        return suspects
    rest = around(np.where(suspects[..., None], np.nan, data.points))
    span = (rest[:, 2:] - rest[:, :2]).max(axis=1)
    usual_distance = known_mean(np.where(suspects, np.nan, np.abs(data.points).max(axis=2)), axis=0)
    return suspects & (usual_distance > np.nan_to_num(span)[:, None] / 4)


def _misfits(shapes: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Each landmark's distance from `typical` once that is fitted to the known ones."""
    typical = np.where(np.isnan(shapes), np.nan, typical)
    shapes, typical = (each - known_mean(each, axis=-2)[..., None, :] for each in (shapes, typical))
    fitted = turn(typical, fit_pose(np.nan_to_num(typical), np.nan_to_num(shapes)))
    size = np.sqrt(known_mean((shapes**2).sum(axis=-1), axis=-1))[..., None] + 1e-20
    return np.linalg.norm(shapes - fitted, axis=-1) / size


def _odd_shapes(data: Dataset) -> dict[str, list[str]]:
    odd: dict[str, list[str]] = {"swapped": [], "far_from_the_rest": []}
    records = np.flatnonzero(data.known.sum(axis=1) >= 3)
    if len(records) < _FEWEST_TO_COMPARE:
        return odd
    shapes = normalised(data.points[records][:, data.known[records].any(axis=0)])
    typical = known_mean(shapes, axis=0)
    mirror = guess_scheme(typical).mirror or infer_mirror(typical)
    misfits = _misfits(shapes, typical)
    worst = np.log(np.nanmax(misfits, axis=1) + 1e-4)
    usual = np.median(worst)
    limit = usual + max(_DEVIATIONS * 1.48 * np.median(abs(worst - usual)), np.log(2))

    def misfit(shape: np.ndarray) -> float:
        return float(np.sqrt(np.nanmean(_misfits(shape, typical) ** 2)))

    for record, shape, own, score in zip(records, shapes, misfits, worst):
        name, order = data.names[record], np.arange(len(shape))
        pair = np.argsort(np.nan_to_num(own))[-2:]
        order[pair] = pair[::-1]
        if score > usual + np.log(2) and misfit(shape * (1, -1)) < misfit(shape) / 2:
            cause = "left and right are exchanged" if mirror else "the object faces the other way"
            odd["swapped"].append(f"{name}: {cause}")
        elif score > usual + np.log(2) and misfit(shape[order]) < misfit(shape) / 2:
            odd["swapped"].append(f"{name}: landmarks {min(pair)} and {max(pair)} are exchanged")
        elif score > limit:
            odd["far_from_the_rest"].append(f"{name}: most of all landmark {pair[1]}")
    return odd


def seems_upside_down(data: Dataset) -> bool:
    """Whether landmarks lie on far stronger edges when y is reversed, in nearly every image."""
    labelled = np.flatnonzero(data.known.sum(axis=1) >= 3)
    ratios = []
    for index in labelled[:: max(1, len(labelled) // _SAMPLE)][:_SAMPLE]:
        try:
            image = grey(as_image(data.images[index]))
        except InputError:
            continue  # Whoever needs the image will report it.
        small = cv2.resize(image, (256, 256), interpolation=cv2.INTER_AREA).astype(np.float32)
        edges = cv2.GaussianBlur(np.hypot(*np.gradient(small)), (0, 0), 1.5)
        points = data.points[index][data.known[index]]
        x, y = np.clip((points + 0.5) / image.shape[::-1] * 256, 0, 255).astype(int).T
        ratios.append(np.log((edges[255 - y, x] + 0.5) / (edges[y, x] + 0.5)).mean())
    return len(ratios) >= _FEWEST_TO_COMPARE and bool(np.quantile(ratios, 0.2) > np.log(1.2))
