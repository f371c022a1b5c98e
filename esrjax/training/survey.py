"""How the labelled objects lie in their images."""

from dataclasses import dataclass, replace

import numpy as np

from esrjax._base.errors import InputError, listed
from esrjax.data.dataset import Dataset
from esrjax.geometry import boxes as box_tools
from esrjax.geometry import frames as frame_tools
from esrjax.geometry.frames import Frames
from esrjax.geometry.procrustes import reflections, upright_mean
from esrjax.geometry.schemes import Scheme, guess_scheme

MOST = 0.95  # The share of the objects that a range must hold. The rest may be slips.

_LEAST_SIZE = 24.0  # In pixels. A smaller object is framed with its surroundings.
_POINTS_SHARE = 0.1  # Of the image's size: the frame of a lone landmark.


@dataclass(frozen=True, eq=False)
class Survey:
    """What a set's labels show.

    Attributes:
        scheme: What the landmarks are.
        mirror: Each landmark's mirror image, if the mean shape is symmetric about any axis.
        flipped: The records that are mirror images of the others.
        frames: Each record's own frame, or NaN if it has too few landmarks to show one.
        lean: The degrees within which most objects lie of their usual angle.
    """

    scheme: Scheme
    mirror: tuple[int, ...]
    flipped: np.ndarray
    frames: Frames
    lean: float


def survey(data: Dataset, sides: np.ndarray, *, boxed: bool) -> Survey:
    """`sides` are the images' widths and heights. If `boxed`, the data's boxes mean something."""
    if never := [str(i) for i in np.flatnonzero(~data.known.any(axis=0))]:
        raise InputError(f"no record has landmark {listed(never)}, counting from 0. Remove it.")
    shape, mirror = upright_mean(data.points, data.mirror)
    flipped = np.zeros(len(data), bool) if mirror else reflections(data.points)
    if flipped.any():
        shape, _ = upright_mean(
            np.where(flipped[:, None, None], data.points * (-1, 1), data.points)
        )
    scheme = guess_scheme(shape, data.landmark_names)
    frames: Frames
    if shape.any():
        mirrored = frame_tools.reversed_x(frame_tools.fitted(shape * (-1, 1), data.points))
        frames = np.where(flipped[:, None, None], mirrored, frame_tools.fitted(shape, data.points))
    else:
        sizes = _POINTS_SHARE * np.sqrt(sides.prod(axis=1))
        sizes = box_tools.sizes(data.boxes) if boxed and data.boxes is not None else sizes
        frames = frame_tools.frames_at(frame_tools.as_complex(np.nanmean(data.points, 1)), sizes)
    frames[..., :2] *= max(_LEAST_SIZE / np.nanmedian(frame_tools.sizes(frames)), 1)
    angles = np.angle(frame_tools.axes(frames)) * np.where(flipped, -1, 1)
    headings = np.exp(1j * angles[np.isfinite(angles)])
    lean = np.degrees(np.quantile(abs(np.angle(headings * headings.sum().conj())), MOST))
    return Survey(
        replace(scheme, mirror=scheme.mirror or data.mirror), mirror, flipped, frames, lean
    )
