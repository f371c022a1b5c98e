"""Rules that tell which class a sample is nearest. Both come down to one linear map.

They run in NumPy: their shapes change with every class added, and JAX would compile each anew.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.linalg
from jaxtyping import Float
from numpy.typing import ArrayLike

from nmf.classes import Classes, as_rows

Rule = Literal["whitened", "paper"]
DEFAULT_RIDGE = 0.01


@dataclass(frozen=True, eq=False)
class Matcher:
    labels: list[Hashable]
    weights: Float[np.ndarray, "features classes"]
    bias: Float[np.ndarray, " classes"]

    def scores(self, samples: ArrayLike) -> Float[np.ndarray, "samples classes"]:
        """Higher is nearer. Scores rank the classes for a sample; they cannot tell a stranger."""
        return as_rows(samples, len(self.weights)) @ self.weights + self.bias

    def nearest(self, samples: ArrayLike) -> list[Hashable]:
        return [self.labels[index] for index in self.scores(samples).argmax(axis=1)]


def matcher(classes: Classes, rule: Rule = "whitened", ridge: float = DEFAULT_RIDGE) -> Matcher:
    """Prepare to match samples against classes.

    `whitened` takes the cosine to each class's mean, about the mean of all, once the variation
    within classes is whitened away. `paper` takes the distance between `pinv(bases) @ sample` and
    `pinv(bases) @ class mean`, which collapses as the bases come near the features in number.
    """
    if not classes:
        raise ValueError("there is no class to match against")
    if rule == "paper":
        return _paper(classes)
    if rule != "whitened" or not ridge > 0:
        raise ValueError(
            f"expected the rule whitened or paper and a positive ridge: {rule}, {ridge}"
        )
    means = np.array([factors.mean for factors in classes.values()], np.float64)
    centre = means.mean(axis=0)
    variation = np.concatenate([factors.variation for factors in classes.values()])
    # A sample that sums to 1 has a squared length of about 1 / features.
    weights = _solve_scatter(variation, ridge / len(centre), (means - centre).T)
    weights /= np.sqrt(np.maximum(np.sum(weights * (means - centre).T, axis=0), 1e-12))
    return Matcher(list(classes), weights, -centre @ weights)


def _solve_scatter(rows: np.ndarray, ridge: float, columns: np.ndarray) -> np.ndarray:
    """`inv(rows.T @ rows + ridge) @ columns`, through the smaller of the two Gram matrices."""

    def solve(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
        gram.flat[:: len(gram) + 1] += ridge
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), right)

    rows = rows.astype(np.float64)
    if len(rows) >= rows.shape[1]:
        return solve(rows.T @ rows, columns)
    return (columns - rows.T @ solve(rows @ rows.T, rows @ columns)) / ridge


def _paper(classes: Classes) -> Matcher:
    bases = np.concatenate([factors.bases for factors in classes.values()])
    inverse = np.linalg.pinv(bases.astype(np.float64), rtol=1e-6)
    means = np.array([factors.samples.mean(axis=0) for factors in classes.values()]) @ inverse
    return Matcher(list(classes), 2 * inverse @ means.T, -np.sum(means**2, axis=1))
