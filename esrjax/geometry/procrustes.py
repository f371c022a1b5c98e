"""The mean of shapes that lie at any angle, and may be one another's mirror images."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from esrjax.geometry.frames import as_complex
from esrjax.geometry.similarity import angle, fit_pose, normalised
from esrjax.geometry.symmetry import asymmetry, infer_mirror, mirrored

Shapes = Float[np.ndarray, "records landmarks 2"]

_ROUNDS = 12
_CLEARLY_BETTER = 9.0  # Times less squared misfit.
_LEAST_MINORITY = 0.05
# A shape is tried at many angles, so it must be more plainly symmetric than at its own.
_MOST_ASYMMETRY = 0.08
_ANGLES_TRIED = 12


def reflections(shapes: Shapes) -> Bool[np.ndarray, " records"]:
    """The shapes that are mirror images of the rest, if both hands plainly occur."""
    numbers, flipped = _as_numbers(shapes), np.zeros(len(shapes), bool)
    mean = numbers[np.count_nonzero(numbers, axis=1).argmax()]
    for _ in range(_ROUNDS):
        plain, other = (_misfit(each, mean) for each in (numbers, numbers.conj()))
        flipped = other < plain
        mean = _improved(mean, np.where(flipped[:, None], numbers.conj(), numbers))
    flipped ^= flipped.mean() > 0.5
    ratios = np.maximum(plain, other) / (np.minimum(plain, other) + 1e-6)
    enough = flipped.sum() >= max(2, _LEAST_MINORITY * len(shapes))
    return flipped & bool(enough and np.median(ratios[flipped]) > _CLEARLY_BETTER)


def upright_mean(shapes: Shapes, mirror: Sequence[int] = ()) -> tuple[np.ndarray, tuple[int, ...]]:
    """The mean shape by Procrustes analysis, and its landmarks' mirror images if it has them.

    It stands on its axis of symmetry, or else on its long axis. Its bounds are centred on the
    origin, and their longer side is 1.
    """
    numbers = _as_numbers(shapes)
    mean = numbers[np.count_nonzero(numbers, axis=1).argmax()]
    for _ in range(_ROUNDS):
        mean = _improved(mean, numbers)
    mean = mean * 1j * np.exp(-0.5j * np.angle((mean**2).sum()))
    found: tuple[int, ...] = ()
    for turn in np.exp(1j * np.pi * np.arange(_ANGLES_TRIED) / _ANGLES_TRIED):
        shape = _as_points(mean * turn)
        pairs = tuple(mirror) or infer_mirror(shape)
        if pairs and asymmetry(shape, pairs) < _MOST_ASYMMETRY:
            found = pairs
            mean = mean * turn * np.exp(-0.5j * angle(fit_pose(mirrored(shape, pairs), shape)))
            break
    # Of the two ways up, the one nearer to how the objects lie.
    shape = _as_points(mean * np.copysign(1, (numbers @ mean.conj()).real.sum()))
    low, high = shape.min(axis=0), shape.max(axis=0)
    return (shape - (low + high) / 2) / max((high - low).max(), 1e-9), found


def _as_numbers(shapes: Shapes) -> np.ndarray:
    return np.nan_to_num(as_complex(normalised(shapes)))


def _as_points(numbers: np.ndarray) -> np.ndarray:
    return np.stack([numbers.real, numbers.imag], axis=-1)


def _known_part(mean: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """For each record, the mean's landmarks that it has, about their own centre."""
    known = numbers != 0
    centres = (known * mean).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    return known * (mean - centres[:, None])


def _misfit(numbers: np.ndarray, mean: np.ndarray) -> np.ndarray:
    parts = _known_part(mean, numbers)
    powers = np.prod([(abs(each) ** 2).sum(axis=1) for each in (numbers, parts)], axis=0)
    return 1 - abs((numbers * parts.conj()).sum(axis=1)) ** 2 / (powers + 1e-12)


def _improved(mean: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Fit every shape to the mean, and move each landmark by the shapes' average difference."""
    parts, known = _known_part(mean, numbers), numbers != 0
    poses = (parts * numbers.conj()).sum(axis=1) / ((abs(numbers) ** 2).sum(axis=1) + 1e-12)
    mean = mean + (poses[:, None] * numbers - parts).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return (mean - mean.mean()) / (mean.std() + 1e-12)
