"""Generated images with exact landmarks, for trying things out."""

import cv2
import numpy as np

from esrjax.data.dataset import Dataset
from esrjax.geometry.boxes import moved


def generated_shapes(count: int, *, landmarks: int = 7, size: int = 96, seed: int = 0) -> Dataset:
    """Lopsided polygons on mottled backgrounds, with their corners as landmarks and rough boxes."""
    rng = np.random.default_rng(seed)
    corners = max(landmarks, 5)
    around = np.arange(corners) / corners
    outline = np.exp(2j * np.pi * (around + 0.1 * np.sin(7 * around))) * (0.8 + 0.35 * around)
    images, shapes = [], []
    for _ in range(count):
        wobble, shift = rng.standard_normal((2, corners, 2)) @ (1, 1j)
        pose = np.exp(rng.normal(0, 0.06) + 1j * rng.normal(0, 0.12))
        points = size * (0.5 + 0.5j + 0.27 * pose * (outline + 0.04 * wobble) + 0.03 * shift[0])
        shape = np.stack([points.real, points.imag], axis=1)
        canvas = cv2.resize(rng.uniform(20, 110, (6, 6)), (size, size)).astype(np.uint8)
        brightness = int(rng.integers(150, 230))
        cv2.fillPoly(canvas, [(16 * shape).round().astype(np.int32)], brightness, cv2.LINE_AA, 4)
        images.append(np.clip(canvas + rng.normal(0, 3, canvas.shape), 0, 255).astype(np.uint8))
        shapes.append(shape[:landmarks])
    middle = np.tile(size * np.array([0.2, 0.2, 0.8, 0.8]), (count, 1))
    boxes = moved(middle, rng.normal(0, 0.02, (count, 2)), rng.uniform(0.95, 1.05, count))
    return Dataset(images, shapes, boxes)


def strewn_shapes(photos: int, *, seed: int = 0) -> Dataset:
    """Two flags in each colour photo, at any angle and of either hand, and no boxes."""
    rng = np.random.default_rng(seed)
    outline = np.array([0.5j, -0.5j, 0.45 - 0.35j, 0.1 - 0.05j, 0.12 + 0.5j]) - 0.2
    images, shapes = [], []
    for _ in range(photos):
        canvas = cv2.resize(rng.uniform(40, 110, (4, 6, 3)), (176, 104)).astype(np.uint8)
        for centre in np.array([46 + 52j, 130 + 52j]) + rng.uniform(-8, 8, (2, 2)) @ (1, 1j):
            own = outline + rng.normal(0, 0.015, (5, 2)) @ (1, 1j)
            pose = rng.uniform(42, 54) * np.exp(2j * np.pi * rng.random())
            points = centre + pose * (own if rng.random() < 0.6 else own.conj())
            shapes.append(shape := np.stack([points.real, points.imag], axis=1))
            corners = [(16 * shape).round().astype(np.int32)]
            cv2.fillPoly(canvas, corners, (230, 190, 120), cv2.LINE_AA, 4)
        images += [canvas] * 2
    return Dataset(images, shapes)
