"""Left-right symmetry of a shape."""

from collections.abc import Sequence

import numpy as np

_MOST_ASYMMETRY = 0.15


def _as_complex(shape: np.ndarray) -> np.ndarray:
    points = shape[:, 0] + 1j * shape[:, 1]
    return points - points.mean()


def asymmetry(shape: np.ndarray, mirror: Sequence[int] | np.ndarray) -> float:
    """The distance from a shape to its relabelled mirror image, best turned, over its size."""
    points = _as_complex(shape)
    reflected = -points.conj()[np.asarray(mirror)]
    likeness = abs(np.vdot(reflected, points)) / (np.vdot(points, points).real + 1e-20)
    return float(np.sqrt(max(1 - likeness**2, 0))) if points.any() else 0.0


def infer_mirror(shape: np.ndarray) -> np.ndarray | None:
    """Which landmark each becomes in a mirror, or None if the shape is not symmetric."""
    from scipy.optimize import linear_sum_assignment

    points = _as_complex(shape)
    reflected = -points.conj()
    for _ in range(5):  # The axis may lean a little.
        _, mirror = linear_sum_assignment(np.abs(points[:, None] - reflected) ** 2)
        reflected = reflected * np.exp(1j * np.angle(np.vdot(reflected[mirror], points)))
    pairs_up = (mirror[mirror] == np.arange(len(shape))).all()
    return mirror if pairs_up and asymmetry(shape, mirror) < _MOST_ASYMMETRY else None


def mirrored(shapes: np.ndarray, mirror: Sequence[int] | np.ndarray) -> np.ndarray:
    """Shapes reflected about x = 0, with left and right landmarks exchanged."""
    return shapes[..., np.asarray(mirror), :] * np.array([-1, 1], shapes.dtype)
