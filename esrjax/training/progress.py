"""What a caller is told after each stage."""

import math
from dataclasses import dataclass
from typing import Self

from esrjax.geometry.metrics import Normaliser, usual_normaliser
from esrjax.geometry.schemes import Scheme


@dataclass(frozen=True)
class Progress:
    """The state of training after `stage` of `stages`. The error needs held-out photos."""

    stage: int
    stages: int
    validation_error: float | None
    normaliser: Normaliser

    @classmethod
    def of(cls, stage: int, stages: int, error: float, scheme: Scheme) -> Self:
        return cls(
            stage, stages, float(error) if math.isfinite(error) else None, usual_normaliser(scheme)
        )

    def __str__(self) -> str:
        if self.validation_error is None:
            return ""
        return f", validation error {self.validation_error:.2f}% ({self.normaliser})"
