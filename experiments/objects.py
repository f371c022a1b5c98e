"""From whole photos to landmarks, for objects other than faces: a mouse, prawns and fly wings."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from common import Setup, cold_command, print_table, run_parts, seconds

import esrjax
from esrjax.data.video import read_video

HEADER = ["", "Recall", "Precision", "Error", "Training"]


def trained(data: esrjax.Dataset, *options: object) -> tuple[esrjax.Model, str]:
    """By the command, with nothing compiled beforehand."""
    with tempfile.TemporaryDirectory() as scratch:
        labels, out = Path(scratch, "labels.json"), Path(scratch, "model.esr")
        esrjax.save_dataset(
            data, labels := labels if data.boxes is not None else labels.with_suffix(".csv")
        )
        took, _ = cold_command("train", labels, "--out", out, *options)
        return esrjax.load(out), f"{took:.0f} s"


def row(name: str, model: esrjax.Model, test: esrjax.Dataset, took: str = "") -> list[str]:
    scored = esrjax.evaluate(model, test, normaliser="pixels")
    rates = (
        f"{scored.detection[k]:.0%}" if scored.detection else "" for k in ("recall", "precision")
    )
    return [name, *rates, f"{scored.mean:.2f} px", took]


def quarters(data: esrjax.Dataset) -> tuple[esrjax.Dataset, esrjax.Dataset]:
    is_test = np.arange(len(data)) % 4 == 0
    return data[~is_test], data[is_test]


def followed(model: esrjax.Model, video: Path) -> str:
    seen: list[Sequence] = []

    def follow() -> None:
        tracker = esrjax.Tracker(model)
        seen[:] = [tracker.update(frame) for frame, _ in read_video(video)[0]]

    follow()
    took = seconds(follow)
    lines = np.array([found[0].points[0] - found[0].points[-1] for found in seen if found])
    flips = (np.sum(lines[1:] * lines[:-1], axis=1) < 0).sum()
    return (
        f"{len(lines):,} of {len(seen):,} frames, {sum(len(found) > 1 for found in seen)} with a "
        f"second object, {flips} head-to-tail flips, {len(seen) / took:.0f} frames a second"
    )


def mouse(setup: Setup) -> None:
    training, test = quarters(esrjax.load_dataset(setup.data / "mouse"))
    model, took = trained(training)
    print_table(HEADER, [row("Mouse", model, test, took)])
    print("Its video:", followed(model, next((setup.data / "mouse").rglob("*.mp4"))))


def prawns(setup: Setup) -> None:
    training, test = (esrjax.load_dataset(setup.data / "prawns", split=s) for s in ("train", "val"))
    model, took = trained(training)
    print_table(HEADER, [row("Prawns", model, test, took)])


def strewn(data: esrjax.Dataset, rng: np.random.Generator) -> esrjax.Dataset:
    """Each image turned at random on a plain ground that holds all of it, and half mirrored."""
    images, shapes = [], []
    for image, points in zip(map(esrjax.read_image, data.paths), data.points):
        side, middle = int(np.hypot(*image.shape)), np.array(image.shape[::-1]) / 2
        matrix = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)[:, :2]
        matrix = matrix * (rng.choice([-1, 1]), 1)
        moving = np.c_[matrix, side / 2 - matrix @ middle]
        images.append(cv2.warpAffine(image, moving, (side, side), borderValue=np.median(image)))
        shapes.append(points @ matrix.T + moving[:, 2])
    return esrjax.Dataset(images, shapes)


def in_fours(data: esrjax.Dataset) -> esrjax.Dataset:
    """Scans of two rows and two columns."""
    data, scans = data[: len(data) // 4 * 4], []
    for paths in np.reshape(data.paths, (-1, 2, 2)):
        scans += [np.block([[esrjax.read_image(path) for path in pair] for pair in paths])] * 4
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * scans[0].shape[::-1] / 2
    points = data.points + np.resize(corners, (len(data), 2))[:, None]
    return replace(data, images=scans, points=points)


def wings(setup: Setup) -> None:
    training, test = quarters(esrjax.load_dataset(setup.data / "flywings/wings.tps"))
    plain, took = trained(training)
    rows = [row("Fly wings", plain, test, took)]
    model, took = trained(training, "--turn", 180, "--mirror")
    rows += [
        row("Turned and mirrored", model, strewn(test, np.random.default_rng(0)), took),
        row("Four to a scan", model, in_fours(test)),
    ]
    print_table(HEADER, rows)


if __name__ == "__main__":
    run_parts(__doc__, mouse, prawns, wings)
