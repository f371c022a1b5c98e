import jax
import numpy as np
import pytest
from scipy import sparse
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import nmf
from tests.helpers import compilations

X, Y = (array[:400] for array in load_digits(return_X_y=True))


@parametrize_with_checks([nmf.NMF(2), nmf.INMFClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_loss_is_near_scikit_learns():
    peer = decomposition.NMF(12, solver="mu", beta_loss=1, max_iter=500, random_state=0)
    ours, theirs = (
        nmf.kl_divergence(X, model.inverse_transform(model.fit_transform(X)))
        for model in (nmf.NMF(12), peer)
    )
    assert ours < 1.03 * theirs


def test_a_pipeline_in_a_grid_search():
    pipeline = make_pipeline(nmf.NMF(12), nmf.INMFClassifier())
    search = GridSearchCV(pipeline, {"inmfclassifier__tightness": [0, 0.1]}, cv=2).fit(X, Y)
    assert search.best_score_ > 0.7


def test_steps_give_the_model_of_one_fit():
    whole, steps = nmf.INMFClassifier().fit(X, Y), nmf.INMFClassifier()
    for part in (np.flatnonzero(Y[:200] > 4), np.flatnonzero(Y[:200] <= 4), np.arange(200, 400)):
        steps.partial_fit(X[part], Y[part])
    np.testing.assert_allclose(steps.decision_function(X), whole.decision_function(X), atol=1e-6)


def test_other_classes_keep_every_bit():
    model = nmf.INMFClassifier().fit(X, Y)
    before = {label: (own.bases.copy(), own.codes.copy()) for label, own in model.factors_.items()}
    model.partial_fit(X[:3], [3, 3, 77]).remove_class(5)
    assert model.classes_.tolist() == [0, 1, 2, 3, 4, 6, 7, 8, 9, 77]
    for label in (0, 1, 2, 4, 6, 7, 8, 9):
        assert (model.factors_[label].bases == before[label][0]).all()
        assert (model.factors_[label].codes == before[label][1]).all()
    assert len(model.factors_[3].codes) == len(before[3][1]) + 2
    assert 5 not in model.predict(X)


def test_class_sizes_share_compilations():
    key = jax.random.key(0)
    nmf.add_samples({}, X[:17], [0] + [1] * 16, key=key)
    with compilations() as compiled:
        classes = nmf.add_samples({}, X[:136], np.repeat(range(16), range(1, 17)), key=key)
    assert not compiled
    assert [len(own.bases) for own in classes.values()] == list(range(1, 17))


def test_the_papers_rule():
    model = nmf.INMFClassifier(2, rule="paper").fit(X, Y)
    inverse = np.linalg.pinv(
        np.concatenate([own.bases for own in model.factors_.values()]).T.astype(float)
    )
    scaled = X / X.sum(axis=1, keepdims=True)
    means = np.array([scaled[label == Y].mean(axis=0) for label in range(10)])
    distances = np.linalg.norm((scaled[:, None] - means) @ inverse.T, axis=2)
    assert (model.predict(X) == distances.argmin(axis=1)).all()


@pytest.mark.parametrize("count", [30, 400])
def test_the_whitened_rule(count):
    classes = nmf.INMFClassifier().fit(X[:count], Y[:count]).factors_
    rebuilt = [own.codes @ own.bases for own in classes.values()]
    scatter = sum(np.cov(rows.T) * (len(rows) - 1) for rows in rebuilt) + 0.01 / 64 * np.eye(64)
    means = np.array([rows.mean(axis=0) for rows in rebuilt])
    whiten = np.linalg.cholesky(np.linalg.inv(scatter))
    a, b = ((rows - means.mean(axis=0)) @ whiten for rows in (X / X.sum(axis=1)[:, None], means))
    np.testing.assert_allclose(
        nmf.matcher(classes).scores(X), a @ b.T / np.linalg.norm(b, axis=1), atol=1e-3
    )


@pytest.mark.parametrize("copies", [1, 33])
def test_an_updated_matcher_is_the_one_built_afresh(copies):
    wide = np.tile(X, copies)
    model = nmf.INMFClassifier(3).fit(wide[:80], Y[:80])
    model.partial_fit(wide[80:83], [2, 11, 11]).remove_class(4).partial_fit(wide[83:84], [-1])
    expected = nmf.matcher(model.factors_).scores(wide)
    np.testing.assert_allclose(model.decision_function(wide), expected, atol=1e-7)
    assert (model.predict(wide[:80]) == Y[:80]).mean() > 0.8


def test_sparse_samples_give_the_dense_result():
    dense, thin = nmf.NMF(6, tol=0, max_iter=30), nmf.NMF(6, tol=0, max_iter=30)
    expected = dense.inverse_transform(dense.fit_transform(X))
    rebuilt = thin.inverse_transform(thin.fit_transform(sparse.csr_array(X)))
    np.testing.assert_allclose(rebuilt, expected, atol=0.02)


def test_a_sparse_matrix_that_could_never_be_dense():
    huge = sparse.random_array((200_000, 100_000), density=1e-6, rng=0)
    model = nmf.NMF(2, max_iter=10)
    assert model.fit_transform(huge).shape == (200_000, 2) and np.isfinite(model.components_).all()


def test_missing_values_take_no_part_and_are_recovered():
    rng = np.random.default_rng(0)
    whole, known = rng.random((80, 3)) @ rng.random((3, 40)), rng.random((80, 40)) > 0.3
    model = nmf.NMF(3)
    rebuilt = model.inverse_transform(
        model.fit_transform(np.where(known, whole, np.nan), mask=known)
    )
    assert abs(rebuilt - whole)[~known].mean() < 0.02 * whole.mean()
    other = nmf.NMF(3).fit(np.ma.array(np.where(known, whole, -7), mask=~known))
    np.testing.assert_array_equal(other.components_, model.components_)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.where(known, whole, np.nan), mask=~known)
