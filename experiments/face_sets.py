"""The recognition sets, and how they are split."""

from pathlib import Path

import numpy as np

import esrjax
from esrjax.recognition.portraits import describe, find_portraits

Labelled = tuple[np.ndarray, np.ndarray]


def load(data: Path, name: str) -> Labelled:
    """A set's grey images and the numbers of their people."""
    if name != "orl":
        arrays = np.load(data / "recognition" / f"{name}.npz")
        return arrays["images"], arrays["labels"]
    paths = sorted((data / "recognition/orl").glob("*/*.pgm"))
    labels = [int(path.parent.name[1:]) for path in paths]
    return np.array([esrjax.read_image(path) for path in paths]), np.array(labels)


def split(labels: np.ndarray, photos: int, seed: int) -> np.ndarray:
    """A mask of so many random photos of each person."""
    rng, chosen = np.random.default_rng(seed), np.zeros(len(labels), bool)
    for person in np.unique(labels):
        chosen[rng.permutation(np.flatnonzero(labels == person))[:photos]] = True
    return chosen


def for_calibration(labels: np.ndarray) -> np.ndarray:
    """The people that the stranger threshold is set on. No test of it includes them."""
    return np.isin(labels % 8, (0, 2, 4))


def gallery_features(images: np.ndarray) -> np.ndarray:
    """What a gallery makes of cropped faces."""
    model = esrjax.pretrained()
    return describe(model, [find_portraits(model, image, cropped=True)[1][0] for image in images])
