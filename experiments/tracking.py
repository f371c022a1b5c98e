"""The tracker's drift, lag and jitter, on still photos that are moved by known amounts."""

from collections.abc import Sequence

import cv2
import numpy as np
from common import Setup, print_table, run_parts

import esrjax
from esrjax.geometry.metrics import usual_errors
from esrjax.geometry.schemes import IBUG_68

_FACES = 21
_NOISE = 4.0  # Grey levels.
_SETTLING = 30


def faces_of(setup: Setup) -> esrjax.Dataset:
    test = setup.faces("test")
    return test[:: len(test) // _FACES][:_FACES]


def filmed(photo: np.ndarray, motions: Sequence[np.ndarray]) -> list[np.ndarray]:
    rng, size = np.random.default_rng(0), photo.shape[::-1]
    moved = (cv2.warpAffine(photo, m, size, borderMode=cv2.BORDER_REPLICATE) for m in motions)
    return [np.clip(rng.normal(frame, _NOISE), 0, 255).astype(np.uint8) for frame in moved]


def tracked(model: esrjax.Model, frames: list[np.ndarray], box: np.ndarray) -> np.ndarray:
    tracker = esrjax.Tracker(model)
    found = [tracker.update(frame, None if n else [box]) for n, frame in enumerate(frames)]
    return np.array([face.points for (face,) in found])


def drift(setup: Setup) -> None:
    """Each face rolls by 8° and sways for 120 frames. The last 30 are scored."""
    model, faces, errors = esrjax.pretrained(), faces_of(setup), []
    for path, truth, box in zip(faces.paths, faces.points, faces.boxes):
        times, centre = np.arange(120), box.reshape(2, 2).mean(axis=0)
        sways = np.c_[12 * np.sin(times / 7), 6 * np.sin(times / 11)]
        motions = [
            cv2.getRotationMatrix2D(centre, 8 * np.sin(time / 9), 1) + np.c_[np.zeros((2, 2)), sway]
            for time, sway in zip(times, sways)
        ]
        frames = filmed(esrjax.read_image(path), motions)
        truths = np.array([cv2.transform(truth[None], motion)[0] for motion in motions])
        alone = esrjax.align_batch(model, frames, box + np.tile(sways, 2)).points
        results = tracked(model, frames, box), alone
        errors.append([usual_errors(r, truths, IBUG_68)[-30:].mean() for r in results])
    ours, alone = np.transpose(errors)
    row = [f"{x:.2f}" for x in (ours.mean(), alone.mean(), ours.mean() / alone.mean())]
    print_table(
        ["Tracked", "Each frame alone", "Ratio", "Worst face's ratio"],
        [[*row, f"{(ours / alone).max():.2f}"]],
    )


def lag(setup: Setup) -> None:
    """Each face keeps still, and then steps to the right."""
    model, faces, rows = esrjax.pretrained(), faces_of(setup), []
    for step in (1, 2, 4):
        waits, jitters = [], []
        for path, box in zip(faces.paths, faces.boxes):
            shifts = [0] * _SETTLING + [step] * 30
            motions = [np.array([[1.0, 0, shift], [0, 1, 0]]) for shift in shifts]
            still, after = np.split(
                tracked(model, filmed(esrjax.read_image(path), motions), box), [_SETTLING]
            )
            reached = (after - still[-1]).mean(axis=1)[:, 0] >= 0.9 * step
            waits.append(1 + np.append(reached, True).argmax())
            jitters.append(np.linalg.norm(np.diff(still[10:], axis=0), axis=2).mean())
        rows.append(
            [
                step,
                f"{np.median(waits):g}",
                max(waits),
                f"{np.mean(jitters):.3f}",
                f"{max(jitters):.3f}",
            ]
        )
    print_table(
        ["Step, pixels", "Frames to 90%: median", "Most", "Jitter, pixels", "Worst face's"], rows
    )


if __name__ == "__main__":
    run_parts(__doc__, drift, lag)
