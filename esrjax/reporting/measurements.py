"""What is written beside each object's points: how far to trust them, and lengths."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.data.scales import scale_of
from esrjax.data.subsets import chosen_landmarks
from esrjax.geometry.head_pose import head_pose
from esrjax.geometry.similarity import centred

_ALONG_A_LINE = 2 / math.pi  # The mean error along one axis, over the mean distance.


def landmark_names(model: Model) -> list[str]:
    return list(model.scheme.names) or [str(index) for index in range(model.landmarks)]


def uncertainty_of(name: str) -> str:
    """The column beside a landmark's or a length's."""
    return f"{name}_uncertainty"


@dataclass(frozen=True, eq=False)
class Measurements:
    """The `lengths` between pairs of landmarks, in units of `scale`, and a head's `pose`."""

    model: Model
    lengths: Mapping[str, Sequence[int]]
    scale: float | None = None
    pose: bool = False

    @classmethod
    def of(cls, model: Model, pairs: Sequence[str], scale: float | None, pose: bool) -> Self:
        """Each of the `pairs` is like `nose,tail` or `0,5`."""
        scale_of({}, scale)
        if pose:
            head_pose(np.asarray(model.mean_shape), model.scheme)
        names, lengths = landmark_names(model), {}
        for pair in pairs:
            if len(ends := chosen_landmarks(pair, model.scheme.names, model.landmarks)) != 2:
                raise InputError(f"a length is between two landmarks, such as 0,5. Not {pair!r}.")
            lengths["length_" + "_".join(names[end] for end in ends)] = ends
        return cls(model, lengths, scale, pose)

    def __call__(
        self, points: np.ndarray, uncertainty: np.ndarray | None, notes: Mapping[str, Any]
    ) -> dict[str, float]:
        """Of one object. Lengths are in pixels unless the scale or its `notes` say otherwise."""
        found, scale = dict[str, Any](), scale_of(notes, self.scale)
        if not math.isnan(scale):
            found |= {"scale": scale, "centroid_size": scale * np.linalg.norm(centred(points))}
        unit = 1 if math.isnan(scale) else scale
        for name, (first, second) in self.lengths.items():
            found[name] = unit * math.dist(points[first], points[second])
            if uncertainty is not None:
                error = math.hypot(uncertainty[first], uncertainty[second])
                found[uncertainty_of(name)] = unit * _ALONG_A_LINE * error
        if self.pose:
            found |= zip(
                ("yaw", "pitch", "roll"), np.round(head_pose(points, self.model.scheme), 1)
            )
        return {name: float(f"{value:.6g}") for name, value in found.items()}
