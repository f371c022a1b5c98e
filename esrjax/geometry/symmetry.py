"""Left-right symmetry of a shape."""

from collections.abc import Sequence

import numpy as np

from esrjax.geometry.similarity import centred, fit_pose, placed, turn

_MOST_ASYMMETRY = 0.15


def asymmetry(shape: np.ndarray, mirror: Sequence[int] | np.ndarray) -> float:
    """The distance from a shape to its relabelled mirror image, best fitted, over its size."""
    shape = centred(shape)
    misfit = np.linalg.norm(placed(mirrored(shape, mirror), shape) - shape)
    return float(misfit / (np.linalg.norm(shape) + 1e-20))


def infer_mirror(shape: np.ndarray) -> tuple[int, ...]:
    """Which landmark each becomes in a mirror, or nothing if the shape is not symmetric."""
    from scipy.optimize import linear_sum_assignment

    shape = centred(shape)
    reflected = shape * (-1, 1)
    for _ in range(5):  # The axis may lean a little.
        _, mirror = linear_sum_assignment(((shape[:, None] - reflected) ** 2).sum(axis=2))
        pose = fit_pose(reflected[mirror], shape)
        reflected = turn(reflected, pose / (np.linalg.norm(pose) + 1e-20))
    pairs_up = (mirror[mirror] == np.arange(len(shape))).all()
    return tuple(mirror.tolist()) if pairs_up and asymmetry(shape, mirror) < _MOST_ASYMMETRY else ()


def mirrored(shapes: np.ndarray, mirror: Sequence[int] | np.ndarray) -> np.ndarray:
    """Shapes reflected about x = 0, with left and right landmarks exchanged."""
    return shapes[..., np.asarray(mirror), :] * np.array([-1, 1], shapes.dtype)


def is_mirror(mirror: Sequence[int], landmarks: int) -> bool:
    """Whether this pairs every landmark with another, or with itself."""
    pairs = dict(enumerate(mirror))
    return len(pairs) == landmarks and all(pairs.get(pairs[index]) == index for index in pairs)
