"""FairFace's tight crops, pasted into scenes. Things that are not faces get the same seams."""

from collections.abc import Sequence

import cv2
import numpy as np

from esrjax.data.crops import resample
from esrjax.geometry import frames
from esrjax.training.scenes import Photo

_SIDE = 192
_SIZES = 24, 64
_PATCHES = 7


def backdrop(scenes: Sequence[np.ndarray], side: int, rng: np.random.Generator) -> np.ndarray:
    """A square of some scene, at any size and angle, and at times as its negative."""
    scene = scenes[rng.integers(len(scenes))]
    step = np.exp(rng.uniform(-0.3, np.log(max(0.7 * min(scene.shape) / side, 1))))
    angle = np.pi / 2 * rng.integers(4) + rng.normal(0, 0.3) * rng.integers(2)
    axis, room = step * np.exp(1j * angle), min(step * side / 2, min(scene.shape) / 2)
    centre = complex(*rng.uniform(room, np.array(scene.shape[::-1]) - room))
    piece = resample(scene, frames.frames_at(centre - axis * side / 2 * (1 + 1j), axis), side, side)
    piece = _relit(piece, np.exp(rng.normal(0.1, 0.35)))
    return 255 - piece if rng.random() < 0.25 else piece


def _relit(image: np.ndarray, gamma: float) -> np.ndarray:
    return cv2.LUT(image, (255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8))


def _resized(image: np.ndarray, side: int) -> np.ndarray:
    way = cv2.INTER_AREA if side < len(image) else cv2.INTER_CUBIC
    return cv2.resize(image, (side, side), interpolation=way)


def _mask(side: int, rng: np.random.Generator) -> np.ndarray:
    """Between a square and a disc, with a wavy edge that is sharp or soft."""
    power, softness = np.exp([rng.uniform(0.8, 2.2), rng.uniform(-3.2, -1.6)]).tolist()
    powers = abs(np.linspace(-1, 1, side, dtype=np.float32)) ** power
    waves = cv2.resize(rng.random((6, 6), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
    return np.clip((1 - np.add.outer(powers, powers) ** (1 / power) - 0.1 * waves) / softness, 0, 1)


def paste(
    canvas: np.ndarray, patch: np.ndarray, corner: np.ndarray, rng: np.random.Generator
) -> None:
    """In place. A part that falls outside the canvas is lost."""
    low, high = np.maximum(corner, 0), np.minimum(corner + len(patch), canvas.shape[::-1])
    under = canvas[low[1] : high[1], low[0] : high[0]]
    part = tuple(map(slice, (low - corner)[::-1], (high - corner)[::-1]))
    under[:] = under + _mask(len(patch), rng)[part] * (patch[part].astype(np.float32) - under)


def framed(
    face: np.ndarray, scenes: Sequence[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A face at its own size amid a scene, and where its corner went."""
    canvas, corner = backdrop(scenes, 2 * len(face), rng), np.full(2, len(face) // 2)
    spare = rng.integers(len(face) // 16, len(face) // 4)
    paste(
        canvas,
        np.pad(face, spare, "reflect" if rng.random() < 0.5 else "edge"),
        corner - spare,
        rng,
    )
    return canvas, corner


def _no_face(
    face: np.ndarray, scenes: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """A piece of a scene, or skin and hair that make no face."""
    side, kind = len(face), rng.random()
    if kind < 0.35:
        return backdrop(scenes, side, rng)
    if kind < 0.55:
        return np.rot90(face, 2)
    if kind < 0.7:
        return np.roll(
            np.rot90(face, rng.integers(4)), rng.integers(side // 3, 2 * side // 3, 2), (0, 1)
        )
    top, left = rng.integers(0, side // 2, 2)
    return np.rot90(face[top : top + side // 2, left : left + side // 2], rng.integers(4))


def collage(
    faces: Sequence[np.ndarray],
    own: np.ndarray,
    scenes: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> Photo:
    """A scene with a few of the `faces`, whose frames are their `own`, among other patches."""
    canvas, placed = backdrop(scenes, _SIDE, rng), np.empty((0, 2, 3))
    for is_face in np.arange(_PATCHES) >= _PATCHES - rng.integers(1, 4):
        index, size = rng.integers(len(faces)), np.exp(rng.uniform(*np.log(_SIZES)))
        patch = faces[index] if is_face else _no_face(faces[index], scenes, rng)
        side = min(round(len(faces[index]) * size / frames.sizes(own[index])), _SIDE)
        corner, scale = rng.integers(-side // 8, _SIDE - 7 * side // 8, 2), side / len(faces[index])
        frame = frames.composed(
            frames.frames_at(complex(*corner + (scale - 1) / 2), scale), own[index]
        )
        if (abs(frames.centres(placed - frame)) < 0.8 * (frames.sizes(placed) + size)).any():
            continue
        if rng.random() < 0.5:  # What a head and its hair would hide.
            head = round(side * rng.uniform(1.1, 1.5))
            shade = rng.random() * backdrop(scenes, head, rng)
            paste(canvas, shade, corner + (side - head) // 2 - (0, side // 8), rng)
        if rng.random() < 0.25:
            patch = _resized(patch, rng.integers(20, 40))
        paste(canvas, _relit(_resized(patch, side), np.exp(rng.normal(-0.1, 0.3))), corner, rng)
        placed = np.concatenate([placed, frame[None][: int(is_face)]])
    _, jpeg = cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 100))])
    return Photo(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), placed)
