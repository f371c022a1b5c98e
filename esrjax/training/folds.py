"""Cross-validation beside a run, for a set that is too small to spare photos for good."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np

from esrjax.learning.fits import Fits
from esrjax.learning.verdict import Verdict
from esrjax.training.run import Run, padded


@dataclass(frozen=True, eq=False)
class Folds:
    """Runs with one key, and so the same probes, that each hold out other photos."""

    runs: Sequence[Run]

    def stages(self) -> Iterator[Self]:
        """Yields the folds after each stage, and for ever if there are no folds."""
        each = [run.stages() for run in self.runs]
        while all(learnt := [next(stages, None) for stages in each]):
            yield replace(self, runs=[run for run, _ in filter(None, learnt)])

    def verdict(self) -> Verdict | None:
        verdicts = [run.verdict() for run in self.runs]
        return jax.tree.map(lambda *v: np.median(v), *verdicts) if verdicts else None

    def room(self) -> int:
        """The number of `fits`. It is fixed, so that their programs can be compiled early."""
        return 2 * len(self.runs[0].examples.crops) if self.runs else 0

    def fits(self, teaching: np.ndarray) -> Fits | None:
        """The fit of each of the `teaching` rows, by the fold that did not learn from it."""

        def joined(*parts: Any) -> np.ndarray:
            return padded(np.concatenate(parts), self.room())

        parts = [run.unseen_fits(teaching) for run in self.runs]
        return jax.tree.map(joined, *parts) if parts else None
