"""Choosing the predictions that are most worth correcting, and writing them to be corrected."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.data.dataset import Dataset
from esrjax.data.folders import places_in, write_folder
from esrjax.data.formats import save_dataset
from esrjax.data.formats.choice import UPWARD, labels_in
from esrjax.data.images import fingerprint, read_image, write_image
from esrjax.geometry.frames import as_complex
from esrjax.geometry.similarity import normalised
from esrjax.inference.photos import PhotoResult, landmark_doubts
from esrjax.reporting.drawing import sheet, tile

SHEET = "contact-sheet.jpg"
_CANDIDATES = 4  # For each photo that is wanted.
_MOST_TILES = 120
_NOT_LABELS = "confidence", "split"


def check_review_folder(folder: Path) -> None:
    """It may hold someone's corrections, so not even `--force` writes over them."""
    if folder.is_file() or any(folder.glob("[!.]*")):
        raise InputError(
            f"{folder} is not empty, and may hold corrections. Review in a new folder."
        )


def most_telling(model: Model, results: Sequence[PhotoResult], count: int) -> list[PhotoResult]:
    """Doubtful photos that the model has not learnt from, each unlike those before it."""

    def doubt(result: PhotoResult) -> float:
        each = np.sqrt((landmark_doubts(model, result) ** 2).mean(axis=1))
        return (each * (2 - result.alignment.confidence)).max()

    seen, candidates, looks = set(model.origin.photos.split()), [], []
    for result in sorted((r for r in results if len(r.boxes)), key=doubt, reverse=True):
        if (known := fingerprint(image := read_image(result.photo))) not in seen:
            seen.add(known)
            candidates.append(result)
            looks.append(_looks(image, result))
        if len(candidates) == _CANDIDATES * count:
            break
    if not candidates:
        return []
    # The whole photo and the object's shape count alike.
    places = np.hstack(
        [
            part / (part.std(axis=0).mean() * len(part.T) ** 0.5 + 1e-9)
            for part in map(np.array, zip(*looks))
        ]
    )
    worth, nearest, chosen = np.array(list(map(doubt, candidates))), np.full(len(places), 9.0), []
    for _ in range(min(count, len(candidates))):
        chosen.append(best := int(np.argmax(worth * (nearest + 1e-6))))
        nearest, worth[best] = np.minimum(nearest, np.linalg.norm(places - places[best], axis=1)), 0
    return [candidates[index] for index in chosen]


def _looks(image: np.ndarray, result: PhotoResult) -> tuple[np.ndarray, np.ndarray]:
    points = as_complex(normalised(result.alignment.points[result.alignment.confidence.argmin()]))
    upright = points * np.exp(-1j * np.angle(points[np.argmax(abs(points) > 0.5)]))
    small = cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA)
    return small.ravel().astype(float), upright.view(float)


def write_review(
    model: Model, chosen: Sequence[PhotoResult], labels: Dataset, folder: Path, format: str
) -> Path:
    """Copy the `chosen` photos with their `labels`, and draw them. Returns what to train from."""
    if not chosen:
        raise InputError("these photos are labelled, or were learnt from. Review other ones.")
    order = {result.photo: place for place, result in enumerate(chosen)}
    records = [index for index, photo in enumerate(labels.paths) if photo in order]
    labels = labels[sorted(records, key=lambda index: order[labels.images[index]])]  # type: ignore[index]
    notes = [{k: v for k, v in own.items() if k not in _NOT_LABELS} for own in labels.notes]
    labels = replace(labels, notes=tuple(notes))
    name: Any = format.removesuffix(UPWARD)
    if (target := labels_in(folder, name)) != folder:
        copies = places_in(folder, labels.paths, reserved=[Path(SHEET)])
        write_folder({}, copies, force=False, inputs=())
        labels = replace(labels, images=tuple(copies[photo] for photo in labels.paths))
    save_dataset(labels, target, format=name, y_up=format.endswith(UPWARD))
    tiles = [
        tile(result.photo, result.photo.name, found=found.points, uncertainty=found.uncertainty)
        for result in chosen[:_MOST_TILES]
        for found in [result.alignment[landmark_doubts(model, result).max(axis=1).argmax()]]
    ]
    names = (SHEET, *(f"{number}-{SHEET}" for number in range(len(chosen))))
    write_image(next(p for name in names if not (p := folder / name).exists()), sheet(tiles))
    return target
