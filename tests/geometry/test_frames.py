import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh

from esrjax.geometry import frames
from esrjax.geometry.procrustes import reflections, upright_mean
from esrjax.geometry.similarity import normalised, placed

WING = np.array([(0, 0), (3, 1.5), (7, 1.2), (10, 0), (6, -2.5), (2, -0.4)])
MOUSE = np.array([(0, 0), (1.5, 1), (1.5, -1), (10, 0)])
seeds = st.integers(0, 1000)


def strewn(shape, rng, count=40, noise=0.05):
    axes = rng.uniform(5, 20, count) * np.exp(2j * np.pi * rng.random(count))
    where = frames.frames_at(rng.uniform(0, 500, (count, 2)) @ (1, 1j), axes)
    return frames.to_image(where, rng.normal(shape, noise, (count, *shape.shape))), where


@given(seeds)
def test_a_frame_is_found_again_from_some_landmarks_of_either_hand(seed):
    _, where = strewn(WING, rng := np.random.default_rng(seed))
    where[::3] = frames.reversed_x(where[::3])
    points = frames.to_image(where, WING)
    np.testing.assert_allclose(frames.to_units(where, points), [WING] * 40, atol=1e-9)
    points[np.arange(40), rng.integers(0, 6, 40)] = np.nan
    np.testing.assert_allclose(frames.fitted_either_way(WING, points), where, atol=1e-6)
    np.testing.assert_allclose(frames.fitted(WING, points, like=where), where, atol=1e-6)


@given(seeds)
def test_the_mean_is_the_leading_eigenvector(seed):
    points, _ = strewn(WING, np.random.default_rng(seed), noise=0.2)
    numbers = frames.as_complex(normalised(points))
    leading = eigh(numbers.T @ numbers.conj())[1][:, -1]
    mean, mirror = upright_mean(points)
    np.testing.assert_allclose(placed(np.c_[leading.real, leading.imag], mean), mean, atol=1e-4)
    assert not mirror and np.ptp(mean[:, 1]) == pytest.approx(1)


@given(seeds)
def test_a_symmetric_shape_stands_on_its_axis_whatever_is_missing(seed):
    points, _ = strewn(MOUSE, rng := np.random.default_rng(seed))
    points[np.arange(1, 40), rng.integers(0, 4, 39)] = np.nan
    mean, mirror = upright_mean(points)
    assert mirror == (0, 2, 1, 3)
    np.testing.assert_allclose(mean[list(mirror)] * (-1, 1), mean, atol=0.02)


@given(seeds)
def test_specimens_of_the_other_hand_are_told_from_bent_ones(seed):
    points, _ = strewn(WING, rng := np.random.default_rng(seed))
    assert not reflections(points).any()
    points[::3] *= (-1, 1)
    assert reflections(points).tolist() == [index % 3 == 0 for index in range(40)]
    worms, _ = strewn(np.c_[np.arange(5.0), np.zeros(5)], rng, noise=0.3)
    assert not reflections(worms).any()
