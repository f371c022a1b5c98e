"""How a model does on hard faces, and how well it knows its own errors."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

import esrjax
from esrjax.geometry.boxes import centres, sizes

INNER = slice(17, None)


def attributes(table: Path, data: esrjax.Dataset) -> list[dict[str, str]]:
    with table.open(newline="") as file:
        rows = {row["image"]: row for row in csv.DictReader(file)}
    return [rows[path.name] for path in data.paths]


def by_yaw(errors: np.ndarray, rows: Sequence[dict[str, str]]) -> list[float]:
    """Under 30°, under 60°, and beyond."""
    group = np.digitize([abs(float(row["yaw"])) for row in rows], [30, 60])
    return [float(errors[group == each].mean()) for each in range(3)]


def eye_ratios(shapes: np.ndarray) -> np.ndarray:
    eyes = shapes[:, 36:48].reshape(-1, 2, 6, 2)
    width, *gaps = np.linalg.norm(eyes[:, :, :3] - eyes[:, :, [3, 5, 4]], axis=3).transpose(2, 0, 1)
    return (np.mean(gaps, axis=0) / width).mean(axis=1)


def blinks(found: np.ndarray, truth: np.ndarray) -> tuple[int, int, float]:
    """The shut eyes seen, those that there are, and the share of open ones taken for shut."""
    seen, labelled = eye_ratios(found) < 0.2, eye_ratios(truth)
    return seen[labelled < 0.15].sum(), (labelled < 0.15).sum(), seen[labelled > 0.25].mean()


def hidden(data: esrjax.Dataset, scenes: Sequence[Path], *, mouth: bool = False) -> esrjax.Dataset:
    """With a square of some scene over a fifth of each box: anywhere in it, or on the mouth."""

    def hide(record: int, image: np.ndarray) -> np.ndarray:
        rng, size = np.random.default_rng(record), sizes(data.boxes[record])
        side = round(size / 5**0.5)
        centre = centres(data.boxes[record]) + rng.uniform(-0.5, 0.5, 2) * (size - side)
        centre = data.points[record, 48:].mean(axis=0) if mouth else centre
        left, top = np.clip(centre - side / 2, 0, np.subtract(image.shape[::-1], side)).astype(int)
        scene, image = esrjax.read_image(scenes[record % len(scenes)]), image.copy()
        y, x = rng.integers(np.subtract(scene.shape, 128))
        piece = cv2.resize(
            scene[y : y + 128, x : x + 128], (side, side), interpolation=cv2.INTER_AREA
        )
        image[top : top + side, left : left + side] = piece
        return image

    return replace(data, images=data.map_images(hide))


def self_knowledge(errors: np.ndarray, uncertainty: np.ndarray) -> tuple[float, float]:
    """The AUC for the worst tenth of the points, and the mean uncertainty over the mean error."""
    errors, uncertainty = errors[known := ~np.isnan(errors)], uncertainty[known]
    worst = errors > np.quantile(errors, 0.9)
    return roc_auc_score(worst, uncertainty), uncertainty.mean() / errors.mean()


def cover_auc(scored: esrjax.Evaluation, rows: Sequence[dict[str, str]]) -> float:
    """How well uncertainty, as a share of the box, ranks covered points above visible ones."""
    numbers, known = np.arange(68), scored.data.known
    covered = np.array([np.isin(numbers, list(map(int, row["covered"].split()))) for row in rows])
    shares = scored.result.uncertainty / sizes(scored.data.boxes)[:, None]
    return roc_auc_score(covered[known], shares[known])
