"""scikit-learn estimators over the pure functions."""

from operator import itemgetter
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from nmf import inmf, plain
from nmf.classes import Classes, add_samples, remove_class
from nmf.matching import DEFAULT_RIDGE, Matcher, Rule, matcher
from nmf.measures import check_samples
from nmf.samples import Masked, Sparse

_ROWS_IN_CACHE = 256
_FLOATS = [np.float64, np.float32]
_DEFAULTS = inmf.Settings()


def _seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31))


def _for_jax(samples: Any, known: Any) -> Masked | Sparse:
    return Sparse.of(samples) if sparse.issparse(samples) else Masked(samples.astype("f4"), known)


class NMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """NMF under the Kullback-Leibler divergence, computed in float32.

    Fitting stops when ten updates change the divergence by less than the share `tol`.
    `X` may be one of SciPy's sparse matrices, which is never made dense. Where values are missing,
    give a `mask` that is true for those that are known, or one of NumPy's masked arrays.

    >>> NMF(n_components=2).fit_transform([[1, 2, 0], [0, 1, 3], [1, 3, 3]]).shape
    (3, 2)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        max_iter: int = 500,
        tol: float = plain.DEFAULT_TOLERANCE,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: ArrayLike, y: None = None, mask: ArrayLike | None = None) -> Self:
        samples, known = self._checked(X, mask, reset=True)
        rank = samples.shape[1] if self.n_components is None else self.n_components
        state = plain.fit(
            _for_jax(samples / (samples.max() or 1), known),
            rank,
            key=jax.random.key(_seed(self.random_state)),
            iterations=self.max_iter,
            tolerance=self.tol,
        )
        self.components_ = np.array(state.bases, samples.dtype)
        self.n_components_ = self._n_features_out = rank
        self.n_iter_ = int(state.iteration)
        return self

    def fit_transform(
        self, X: ArrayLike, y: None = None, mask: ArrayLike | None = None
    ) -> np.ndarray:
        return self.fit(X, mask=mask).transform(X, mask)

    def transform(self, X: ArrayLike, mask: ArrayLike | None = None) -> np.ndarray:
        check_is_fitted(self)
        samples, known = self._checked(X, mask, reset=False)
        count, bases = samples.shape[0], jax.device_put(self.components_.astype(np.float32))
        if sparse.issparse(samples):
            scale = samples.max(axis=1).toarray().reshape(-1, 1)
            rows = samples.multiply(1 / np.where(scale > 0, scale, 1))
            return scale * np.asarray(plain.encode(Sparse.of(rows), bases))
        scale = samples.max(axis=1, keepdims=True)
        rows = _for_jax(samples / np.where(scale > 0, scale, 1), known)
        # Chunks of one size compile once, and give a sample the same codes in any company.
        chunks = np.arange(count + -count % _ROWS_IN_CACHE).reshape(-1, _ROWS_IN_CACHE) % count
        codes = [plain.encode(jax.tree.map(itemgetter(own), rows), bases) for own in chunks]
        return scale * np.concatenate(codes)[:count]

    def _checked(self, X: Any, mask: Any, *, reset: bool) -> tuple[Any, np.ndarray | None]:
        """The samples, with zero for what is missing, and which of their values are known."""
        if np.ma.isMaskedArray(X):
            X, mask = X.data, ~np.ma.getmaskarray(X) & (True if mask is None else mask)
        samples = validate_data(
            self, X, accept_sparse="csr", dtype=_FLOATS, reset=reset, ensure_all_finite=mask is None
        )
        if mask is not None:
            if sparse.issparse(samples):
                raise ValueError(
                    "a mask goes with dense samples. A sparse matrix's zeros are known."
                )
            if (mask := np.asarray(mask, bool)).shape != samples.shape:
                raise ValueError(f"the mask has the shape {mask.shape}, but X {samples.shape}")
            samples = np.where(mask, samples, 0)
        check_samples(np.r_[0, samples.data][None] if sparse.issparse(samples) else samples)
        return samples, mask

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return check_array(X) @ self.components_


class INMFClassifier(ClassifierMixin, BaseEstimator):
    """Classification by incremental NMF. A sample's overall scale is ignored.

    The parameters are those of `nmf.Settings` and `nmf.matcher`, under scikit-learn's names.
    `factors_` maps each label to its `nmf.Factors`.

    >>> model = INMFClassifier().fit([[9, 1, 1], [1, 9, 1]], ["a", "b"])
    >>> model.partial_fit([[1, 1, 9]], ["c"]).predict([[1, 2, 7]]).tolist()
    ['c']
    """

    def __init__(
        self,
        n_components: int = _DEFAULTS.rank,
        *,
        tightness: float = _DEFAULTS.tightness,
        separation: float = _DEFAULTS.separation,
        rule: Rule = "whitened",
        ridge: float = DEFAULT_RIDGE,
        n_init: int = _DEFAULTS.starts,
        max_iter: int = _DEFAULTS.iterations,
        tol: float | None = _DEFAULTS.tolerance,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.tightness = tightness
        self.separation = separation
        self.rule = rule
        self.ridge = ridge
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        # The checks' points in a plane differ mainly in scale.
        tags.classifier_tags.poor_score = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        return self._learn(X, y, afresh=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn more samples, of old classes or new. There is no need to declare `classes`."""
        return self._learn(X, y, afresh=not hasattr(self, "factors_"))

    def remove_class(self, label: Any) -> Self:
        check_is_fitted(self)
        return self._adopt(
            remove_class(self.factors_, label), self.classes_[self.classes_ != label], self.matcher_
        )

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        nearest = self._scores(X).argmax(axis=1)
        return self.classes_[nearest]

    def _scores(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.matcher_.scores(validate_data(self, X, dtype=_FLOATS, reset=False))

    def _learn(self, X: ArrayLike, y: ArrayLike, *, afresh: bool) -> Self:
        samples, labels = validate_data(self, X, y, dtype=_FLOATS, reset=afresh)
        if labels.dtype.kind not in "biuU":  # Others may be a regression's targets.
            check_classification_targets(labels)
        known = np.unique(labels) if afresh else _joined(self.classes_, labels)
        if afresh:
            self._key = jax.random.key(_seed(self.random_state))
        settings = inmf.Settings(
            self.n_components, self.n_init, self.max_iter, self.tol, self.tightness, self.separation
        )
        before = {} if afresh else self.factors_
        after = add_samples(before, samples, labels.tolist(), settings, key=self._key)
        self.n_iter_ = max(after[label].iterations for label in labels.tolist())
        return self._adopt(after, known, None if afresh else self.matcher_)

    def _adopt(self, factors: Classes, labels: np.ndarray, previous: Matcher | None) -> Self:
        factors = {label: factors[label] for label in labels.tolist()}
        self.matcher_: Matcher = matcher(factors, self.rule, self.ridge, previous)
        self.factors_: Classes = factors
        self.classes_: np.ndarray = labels
        return self


def _joined(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    if isinstance(old[0], str) != isinstance(new[0], str):
        raise ValueError(f"labels cannot be a mix of text and numbers: {old[0]!r} and {new[0]!r}")
    return np.union1d(old, new)
