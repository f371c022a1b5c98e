from inspect import signature

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import kl_div

import nmf
from nmf import inmf, plain

KEY = jax.random.key(0)
SAMPLES = np.random.default_rng(0).gamma(1, 1, (6, 15)).astype(np.float32)


def reference_objective(v, w, h, alpha, beta):
    """In the paper's layout, with an image a column."""
    u = h.mean(axis=1, keepdims=True)
    return kl_div(v, w @ h).sum() + alpha / v.shape[1] * ((h - u) ** 2).sum() - beta * (u**2).sum()


def reference_update(v, w, h, alpha, beta):
    n, d, new = v.shape[1], h * (w.T @ (v / (w @ h))), np.empty_like(h)
    for k, j in np.ndindex(h.shape):
        b = 1 - 2 * (alpha + beta) * h[k].mean() / n
        new[k, j] = np.roots([2 * alpha / n, b, -d[k, j]]).max()
    w = w * ((v / (w @ new)) @ new.T)
    return w / w.sum(axis=0), new


@pytest.mark.parametrize(("tightness", "separation"), [(0, 0), (0.5, 0.02), (8, 0.1)])
def test_an_update_matches_the_reference(tightness, separation):
    settings = nmf.Settings(tightness=tightness, separation=separation)
    state = inmf.init(SAMPLES, 3, key=KEY)
    matrices = [np.asarray(x, float).T for x in (state.data, state.bases, state.codes)]
    weights = 6 * tightness, 6 * separation
    expected = reference_objective(*matrices, *weights)
    assert inmf.objective(state, settings) == pytest.approx(expected, rel=1e-4)
    bases, codes = reference_update(*matrices, *weights)
    state = inmf.update(state, settings)
    np.testing.assert_allclose(state.codes, codes.T, rtol=1e-4)
    np.testing.assert_allclose(state.bases, bases.T, rtol=1e-4)


@given(st.integers(0, 999), st.integers(1, 6), st.floats(0, 5), st.floats(0, 0.12))
def test_the_objective_never_rises(seed, count, tightness, separation):
    rng = np.random.default_rng(seed)
    samples = rng.gamma(1, 1, (6, 15)) * (rng.random((6, 15)) < 0.7)
    settings = nmf.Settings(tightness=tightness, separation=separation)
    state, values = inmf.init(samples, 3, count, key=KEY), []
    for _ in range(25):
        values.append(float(inmf.objective(state, settings)))
        state = inmf.update(state, settings)
    assert np.diff(values).max() < 2e-5 and not state.codes[count:].any()


def test_theorem_3_4():
    """A class's own bases explain its samples, whose codes are therefore at least this sparse."""
    rank, count, rng = 2, 5, np.random.default_rng(1)
    labels = np.repeat(np.arange(count), 6)
    samples = np.einsum(
        "sr,srf->sf", 0.5 + rng.random((30, rank)), rng.random((count, rank, 40))[labels] ** 3
    )
    settings = nmf.Settings(rank=rank, iterations=400, tolerance=None, tightness=0, separation=0)
    classes = nmf.add_samples({}, samples, labels, settings, key=KEY).values()
    codes = scipy.linalg.block_diag(*(own.codes for own in classes))
    rebuilt = codes @ np.concatenate([own.bases for own in classes])
    np.testing.assert_allclose(rebuilt, samples / samples.sum(axis=1, keepdims=True), atol=1e-3)

    least = ((rank * count) ** 0.5 - rank**0.5) / ((rank * count) ** 0.5 - 1)
    assert codes.shape == (30, rank * count) and nmf.sparseness(codes).min() >= least - 1e-6
    np.testing.assert_allclose(nmf.sparseness(np.sign(codes)), least, rtol=1e-5)  # It is tight.
    assert nmf.sparseness(plain.fit(samples, rank * count, key=KEY).codes).min() < least


def test_each_class_stops_by_its_own_change():
    settings = nmf.Settings(rank=2, iterations=2000, tolerance=1e-3)
    both = jnp.stack([SAMPLES, jnp.tile(SAMPLES[:1], (6, 1)) + 20])
    together = jax.vmap(lambda own: inmf.fit(own, settings, key=KEY).iteration)(both)
    assert together[0] != together[1] and together.max() < 2000
    assert together[0] == inmf.fit(both[0], settings, key=KEY).iteration


def test_the_best_start_is_kept():
    def loss(starts, key):
        settings = nmf.Settings(rank=3, starts=starts, iterations=5)
        return float(inmf.objective(inmf.fit(SAMPLES, settings, key=key), settings))

    singles = [loss(1, key) for key in jax.random.split(KEY, 6)]
    assert loss(6, KEY) == pytest.approx(min(singles), rel=1e-4) and np.ptp(singles) > 1e-3


def test_grad_works_with_a_fixed_count():
    def spread(tightness):
        settings = nmf.Settings(rank=3, iterations=10, tolerance=None, tightness=tightness)
        return inmf.fit(SAMPLES, settings, 5, key=KEY).codes[:5].var(axis=0).sum()

    assert jax.grad(spread)(0.3) == pytest.approx(
        float(spread(0.31) - spread(0.29)) / 0.02, rel=0.02
    )
    fitted = jax.grad(lambda x: plain.fit(x, 2, key=KEY, iterations=5, tolerance=None).codes.sum())
    assert np.isfinite(fitted(SAMPLES)).all() and fitted(SAMPLES).any()


@pytest.mark.parametrize(
    "samples", [0 * SAMPLES, 0 * SAMPLES + 7, SAMPLES * 1e-30, SAMPLES * 1e30, np.eye(6, 15)]
)
def test_degenerate_samples_give_no_nan(samples):
    state = plain.fit(samples, 3, key=KEY)
    results = state, plain.encode(samples, state.bases), inmf.fit(samples, nmf.Settings(), key=KEY)
    assert all(np.isfinite(array).all() for array in jax.tree.leaves(results))


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_bad_samples_are_refused(bad):
    samples = np.where(np.eye(6, 15), bad, SAMPLES)
    for fit in (
        lambda: plain.fit(samples, 2, key=KEY),
        lambda: nmf.add_samples({}, samples, "aabbcc", key=KEY),
    ):
        with pytest.raises(ValueError, match=r"Negative|NaN"):
            fit()


def test_an_unbounded_objective_is_refused():
    with pytest.raises(ValueError, match="separation"):
        inmf.fit(SAMPLES, nmf.Settings(separation=0.125), key=KEY)


def test_both_methods_are_driven_alike():
    assert all(
        list(signature(getattr(plain, name)).parameters)
        == list(signature(getattr(inmf, name)).parameters)
        for name in ("init", "update")
    )
    for method in (plain, inmf):
        state = method.init(SAMPLES, 4, 4, key=KEY)
        state, _ = jax.lax.scan(
            lambda s, _, m=method: (m.update(s, m.Settings()), None), state, length=300
        )
        np.testing.assert_allclose(
            state.codes @ state.bases, state.data, atol=0.05 * state.data.max()
        )
        assert state.data[3].any() and not state.codes[4:].any()


def test_plain_updates_without_momentum_are_lee_and_seungs():
    state = plain.init(SAMPLES, 3, key=KEY)
    h, w = np.float64(state.codes), np.float64(state.bases)
    for _ in range(3):
        h = h * ((SAMPLES / (h @ w)) @ w.T) / w.sum(axis=1)
        w = w * (h.T @ (SAMPLES / (h @ w))) / h.sum(axis=0)[:, None]
        state = plain.update(state, plain.Settings(momentum=0))
    np.testing.assert_allclose(state.bases, w, rtol=1e-4)


@pytest.mark.parametrize("rank", [3, 6])
def test_samples_added_under_scan_are_learnt_as_well_as_at_once(rank):
    settings = nmf.Settings(rank=rank, iterations=500, tolerance=None)

    def learn(state, sample):
        state = inmf.add(state, sample[None])
        return jax.lax.fori_loop(0, 100, lambda _, s: inmf.update(s, settings), state), None

    state, _ = jax.lax.scan(learn, inmf.init(SAMPLES, rank, 1, key=KEY), SAMPLES[1:])
    at_once = inmf.fit(SAMPLES, settings, key=KEY)
    np.testing.assert_allclose(state.data, at_once.data, rtol=1e-5)
    assert inmf.objective(state, settings) < 1.15 * inmf.objective(at_once, settings) + 0.02
    with pytest.raises(ValueError, match="room for 6"):
        inmf.add(state, SAMPLES[:1])
    assert np.isnan(jax.jit(inmf.add)(state, SAMPLES[:1]).codes).all()
