"""The inverse of the scatter within classes, kept up to date as classes come and go."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.linalg
from jaxtyping import Float

from nmf.classes import Classes, Factors

# With more features than this and fewer rows, the inverse is too large to be worth keeping.
_MOST_FEATURES = 2048
_CLASSES_AT_ONCE = 256


def _variation(factors: list[Factors], features: int) -> np.ndarray:
    return np.concatenate([np.empty((0, features)), *(own.variation for own in factors)])


def _inverse(gram: np.ndarray, ridge: float) -> np.ndarray:
    gram.flat[:: len(gram) + 1] += ridge
    return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), np.eye(len(gram)))


@dataclass(frozen=True, eq=False)
class Whitening:
    """The class means, and those times `inverse = inv(scatter + ridge)`."""

    classes: Classes
    ridge: float
    means: Float[np.ndarray, "classes features"]
    whitened: Float[np.ndarray, "classes features"]
    inverse: Float[np.ndarray, "features features"] | None

    @classmethod
    def of(cls, classes: Classes, ridge: float) -> Self:
        means = np.array([own.mean for own in classes.values()], np.float64)
        factors, features = list(classes.values()), means.shape[1]
        if features > max(_MOST_FEATURES, sum(len(own.bases) for own in factors)):
            rows = _variation(factors, features)
            whitened = (means - means @ rows.T @ _inverse(rows @ rows.T, ridge) @ rows) / ridge
            return cls(dict(classes), ridge, means, whitened, None)
        scatter = np.zeros((features, features))
        for first in range(0, len(factors), _CLASSES_AT_ONCE):
            rows = _variation(factors[first : first + _CLASSES_AT_ONCE], features)
            scatter += rows.T @ rows
        inverse = _inverse(scatter, ridge)
        return cls(dict(classes), ridge, means, means @ inverse, inverse)

    def updated(self, classes: Classes, ridge: float) -> Self:
        """What `of` would give, by Woodbury's identity where few classes have changed."""
        features = self.means.shape[1]
        added = [own for label, own in classes.items() if self.classes.get(label) is not own]
        removed = [own for label, own in self.classes.items() if classes.get(label) is not own]
        count = sum(len(own.bases) for own in added + removed)
        if self.inverse is None or ridge != self.ridge or count > features / 4:
            return self.of(classes, ridge)
        rows = _variation(added + removed, features)
        signs = np.where(np.arange(len(rows)) < sum(len(own.variation) for own in added), 1, -1)
        new_means = np.reshape([own.mean for own in added], (-1, features))
        reach, new_whitened = np.split(np.vstack([rows, new_means]) @ self.inverse, [len(rows)])
        correction = np.linalg.solve(np.diag(signs) + reach @ rows.T, -reach)

        place = {id(own): i for i, own in enumerate([*self.classes.values(), *added])}
        order = [place[id(own)] for own in classes.values()]
        means = np.vstack([self.means, new_means])[order]
        whitened = np.vstack([self.whitened, new_whitened])[order]
        whitened += means @ reach.T @ correction
        inverse = reach.T @ correction
        inverse += self.inverse
        return type(self)(dict(classes), ridge, means, whitened, inverse)
