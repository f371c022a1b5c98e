"""Nonnegative features of aligned faces, for recognition."""

from typing import Literal

import cv2
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from esrjax._base.errors import InputError
from esrjax.features.gradients import DIRECTIONS, along_directions

_SIDE = 48
_CELLS = 12
_SHARPNESS = 7  # The power of the cosine that shares a gradient among directions.
_CONTRAST_REACH = 12.0
_FLAT_GRADIENT = 0.03
_LEAST_WAVELET_SIDE = 16
_FACES_IN_CACHE = 16


def face_features(
    faces: ArrayLike, kind: Literal["gradients", "wavelets"] = "gradients"
) -> Float[np.ndarray, "faces features"]:
    """Nonnegative features that tell faces apart.

    Args:
        faces: Grey faces of shape (N, H, W), upright and framed alike.
        kind: `gradients` are histograms of gradient direction, with the face's two halves folded
            together. `wavelets` are the paper's: two levels of the D4 transform, or fewer for a
            small image.

    >>> len(esrjax.face_features(data.images[:3]))
    3
    """
    pixels = np.asarray(faces)
    if pixels.ndim != 3 or not pixels.size or min(pixels.shape[1:]) < 8:
        raise InputError(f"expected grey faces of the shape (N, H, W), not {pixels.shape}.")
    if not (np.isfinite(pixels).all() and pixels.min() >= 0):
        raise InputError("pixels must be finite and nonnegative.")
    if kind not in ("gradients", "wavelets"):
        raise InputError(f"features are gradients or wavelets, not {kind!r}.")
    describe = _gradient_histograms if kind == "gradients" else _wavelet_faces
    chunks = np.split(pixels, range(_FACES_IN_CACHE, len(pixels), _FACES_IN_CACHE))
    return np.concatenate([describe(c.astype(np.float32)).reshape(len(c), -1) for c in chunks])


def _tents(centres: np.ndarray, reach: float) -> np.ndarray:
    """Rows that average the pixels about each centre."""
    weights = np.maximum(0, 1 - np.abs(np.arange(_SIDE) - centres[:, None]) / reach)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


_NEARBY = _tents(np.arange(_SIDE), _CONTRAST_REACH)
_POOL = _tents((np.arange(_CELLS) + 0.5) * _SIDE / _CELLS - 0.5, _SIDE / _CELLS)


def _gradient_histograms(faces: np.ndarray) -> np.ndarray:
    method = cv2.INTER_AREA if min(faces.shape[1:]) > _SIDE else cv2.INTER_CUBIC
    faces = np.array([cv2.resize(face, (_SIDE, _SIDE), interpolation=method) for face in faces])
    brightness = faces.mean(axis=(1, 2), keepdims=True) + 1e-20
    dy, dx = np.gradient(np.log(np.maximum(faces, 0) / brightness + 1 / 16), axis=(1, 2))
    strength = np.hypot(dx, dy) + 1e-9
    cosines = along_directions(dx, dy) / strength
    strength /= _NEARBY @ strength @ _NEARBY.T + _FLAT_GRADIENT
    cells = _POOL @ (cosines**_SHARPNESS * strength) @ _POOL.T
    # Folding evens out a turned head and light from one side.
    mirrored = cells[DIRECTIONS // 2 - np.arange(DIRECTIONS), ..., ::-1]
    return np.sqrt(cells + mirrored)[..., : _CELLS // 2].swapaxes(0, 1)


def _wavelet_faces(faces: np.ndarray) -> np.ndarray:
    import pywt

    for _ in range(2):
        if min(faces.shape[1:]) >= 2 * _LEAST_WAVELET_SIDE:
            faces, _ = pywt.dwt2(
                faces, "db2", mode="periodization"
            )  # D4 has two vanishing moments.
    return faces - np.minimum(faces.min(axis=(1, 2), keepdims=True), 0)
