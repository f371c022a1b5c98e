import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.linear_model import orthogonal_mp

import compress

RNG = np.random.default_rng(0)
SIGNALS = (RNG.normal(size=(600, 20)) * 0.8 ** np.arange(20)).astype(np.float32)
ATOMS = np.asarray(compress.sample_dictionary(RNG.normal(size=(90, 20)), 50, key=jax.random.key(0)))


def rebuilt(indices, coefficients, dictionary):
    return jnp.einsum("sq,sqw->sw", coefficients, jnp.asarray(dictionary)[indices])


@given(st.integers(2, 16), st.sampled_from([1, 7, 40]))
def test_packing_loses_nothing(bits, width):
    codes = np.random.default_rng(bits).integers(-(2 ** (bits - 1)), 2 ** (bits - 1), (3, width))
    words = compress.pack(codes, bits)
    assert words.shape == (3, compress.words_needed(width, bits))
    np.testing.assert_array_equal(compress.unpack(words, bits, width), codes)


@pytest.mark.parametrize("bits", [3, 4, 8])
def test_quantising_is_at_least_as_good_as_plain_rounding(bits):
    values = SIGNALS.reshape(6, 100, 20) * np.float32([0, 1e-3, 1, 1, 5, 1e3])[:, None, None]
    errors = ((compress.quantise(values, bits).values() - values) ** 2).sum(axis=(1, 2))
    step = np.abs(values).max(axis=(1, 2), keepdims=True) / (2 ** (bits - 1) - 1) + 1e-30
    plain = ((np.round(values / step) * step - values) ** 2).sum(axis=(1, 2))
    assert (errors <= plain * 1.001).all()


def test_pca_matches_scikit_learn():
    centred = SIGNALS - SIGNALS.mean(axis=0)
    expected = PCA(0.95).fit(centred).components_
    basis = np.asarray(compress.pca(centred, energy=0.95))
    assert basis.any(axis=1).sum() == len(expected)
    np.testing.assert_allclose(basis.T @ basis, expected.T @ expected, atol=1e-4)
    np.testing.assert_allclose(abs(compress.pca(centred, rank=3)), abs(expected[:3]), atol=1e-4)


def test_omp_matches_scikit_learn():
    indices, coefficients = compress.omp(SIGNALS, ATOMS, 5)
    codes = np.zeros((600, 50))
    np.put_along_axis(codes, np.asarray(indices), np.asarray(coefficients), axis=1)
    np.testing.assert_allclose(
        codes,
        orthogonal_mp(ATOMS.T.astype(float), SIGNALS.T.astype(float), n_nonzero_coefs=5).T,
        atol=1e-4,
    )


def test_omp_is_sound_on_zero_signals_and_repeated_atoms():
    dictionary = jnp.array([[3.0, 0, 0], [3, 0, 0], [0, 0, 0], [0, 0.1, 0], [-1, 0, 0]])
    signals = jnp.array([[0.0, 0, 0], [2, 0, 0], [1, 2, 3]])
    found = rebuilt(*compress.omp(signals, dictionary, 4), dictionary)
    np.testing.assert_allclose(found, [[0, 0, 0], [2, 0, 0], [1, 2, 0]], atol=1e-5)
    gradients = jax.grad(lambda *a: compress.omp(*a, 4)[1].sum(), (0, 1))(signals, dictionary)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


def test_omp_coefficients_have_the_least_squares_derivative():
    indices, _ = compress.omp(SIGNALS[:1], ATOMS, 4)
    jacobian = jax.jacobian(lambda signal: compress.omp(signal[None], ATOMS, 4)[1][0])(SIGNALS[0])
    np.testing.assert_allclose(jacobian, np.linalg.pinv(ATOMS[np.asarray(indices[0])].T), atol=1e-4)


def test_a_dictionary_is_distinct_nonzero_signals():
    signals = np.concatenate([np.zeros((50, 4)), 3 * np.eye(4)])
    atoms = compress.sample_dictionary(signals, 4, key=jax.random.key(0))
    np.testing.assert_allclose(atoms.T @ atoms, np.eye(4), atol=1e-6)
    assert compress.sample_dictionary(signals, 99, key=jax.random.key(0)).shape == (99, 4)


@pytest.mark.parametrize(
    "encode",
    [
        compress.DenseTable,
        lambda values: compress.PcaTable.encode(values, compress.pca(SIGNALS, rank=13), 8),
        lambda values: compress.PcaTable.encode(values, compress.pca(SIGNALS, rank=13), 5),
        lambda values: compress.SparseTable.encode(values, ATOMS, 12),
    ],
)
def test_tables_sum_their_rows(encode):
    values = jnp.asarray(SIGNALS.reshape(75, 8, 20))
    table, rows = encode(values), RNG.integers(0, 8, 75)
    np.testing.assert_allclose(
        table.sum_rows(rows), table.dense()[np.arange(75), rows].sum(0), atol=1e-4
    )
    assert np.linalg.norm(table.dense() - values) < 0.15 * np.linalg.norm(values)


WHOLE = np.random.default_rng(0).integers(0, 256, (12, 5))


@pytest.mark.parametrize(
    "signals",
    [WHOLE.astype(kind) for kind in ("u1", "i4", "f2")]
    + [np.float32(WHOLE * scale) for scale in (1e-30, 1e-20, 1e20, 1e30)]
    + [jnp.asarray(WHOLE * scale) for scale in (1, 1e-20, 1e20)],
)
def test_neither_type_nor_scale_matters(signals):
    plain, key = np.float32(WHOLE), jax.random.key(0)
    scale = float(signals.max()) / plain.max()
    axis = np.linalg.svd(WHOLE)[2][0]
    np.testing.assert_allclose(np.abs(compress.pca(signals, rank=1)[0]), np.abs(axis), atol=1e-4)
    atoms = compress.sample_dictionary(plain, 6, key=key)
    np.testing.assert_allclose(compress.sample_dictionary(signals, 6, key=key), atoms, atol=1e-5)

    indices, expected = compress.omp(plain[:4], plain[4:], 2)
    for dictionary, gain in ((plain[4:], scale), (signals[4:], 1)):
        chosen, coefficients = compress.omp(signals[:4], dictionary, 2)
        np.testing.assert_array_equal(chosen, indices)
        np.testing.assert_allclose(np.float64(coefficients) / gain, expected, rtol=1e-3)
    if scale > 1e-25:  # A step is at least 1e-30.
        np.testing.assert_array_equal(
            compress.quantise(signals[None], 3).words, compress.quantise(plain[None], 3).words
        )


@pytest.mark.parametrize("scale", [10**12, 1e-50, 1e50])
def test_numbers_that_need_64_bits(scale):
    np.testing.assert_allclose(compress.pca(WHOLE * scale), compress.pca(WHOLE), atol=1e-4)
    large, plain = (compress.omp(x[:4], x[4:], 2)[1] for x in (WHOLE * scale, WHOLE))
    np.testing.assert_allclose(large, plain, rtol=1e-3)
