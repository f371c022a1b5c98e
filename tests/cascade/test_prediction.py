from dataclasses import replace

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import convolve1d

import esrjax
from compress import DenseTable
from esrjax.cascade.prediction import median
from esrjax.geometry.similarity import fit_pose, invert, turn
from esrjax.learning import Gradients
from tests.helpers import distance


@pytest.fixture(scope="module")
def crops(model, new_shapes):
    pairs = zip(new_shapes.images[:4], new_shapes.boxes)
    return np.array([esrjax.crop(model, image, box).pixels for image, box in pairs])


def test_predict_composes_with_jit_vmap_and_scan(model, crops):
    alone = np.array([esrjax.predict(model, pixels).points for pixels in crops])
    mapped = jax.jit(jax.vmap(esrjax.predict, (None, 0)))(model, crops)
    _, scanned = jax.lax.scan(lambda _, pixels: (None, esrjax.predict(model, pixels)), None, crops)
    assert distance(mapped.points, alone) < 0.02 and distance(scanned.points, alone) < 0.02


def test_gradients_reach_float_leaves(dense_model, crops):
    def total(values):
        stages = replace(dense_model.stages, leaves=DenseTable(values))
        return esrjax.predict(replace(dense_model, stages=stages), crops[0]).points.sum()

    values = dense_model.stages.leaves.values
    gradient = jax.grad(total)(values)
    assert np.isfinite(gradient).all()
    assert (np.abs(gradient).sum(axis=-1) > 0).sum(axis=-1).tolist() == [[1] * 24] * 5
    nudge = jnp.zeros_like(values).at[-1].set(1e-3)
    change = total(values + nudge) - total(values)
    np.testing.assert_allclose(change, (gradient * nudge).sum(), rtol=1e-2)


def test_a_wrong_crop_is_refused(model, crops):
    with pytest.raises(ValueError, match=r"esrjax\.crop"):
        esrjax.predict(model, crops[0].astype(np.float32))


@given(st.floats(0.2, 5), st.floats(-3, 3), st.integers(2, 9))
def test_a_pose_is_recovered(scale, angle, landmarks):
    mean = np.random.default_rng(landmarks).normal(size=(landmarks, 2)).astype(np.float32)
    pose = scale * jnp.array([np.cos(angle), np.sin(angle)])
    found = invert(fit_pose(turn(mean, pose) + 3, mean))
    np.testing.assert_allclose(found, pose, atol=1e-3)


def test_one_landmark_has_the_identity_pose():
    assert fit_pose(jnp.array([[3.0, 4.0]]), jnp.ones((1, 2))).tolist() == [1, 0]


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=8))
def test_median(values):
    assert median(jnp.array(values, float)) == np.median(values)


def test_channels_match_a_plain_version():
    noise = np.random.default_rng(0).integers(0, 256, (16, 20), np.uint8)
    pixels = cv2.resize(noise, (80, 64))

    def blur(planes, gap):
        taps = np.kron([0.25, 0.5, 0.25], np.eye(gap)[0])[: 2 * gap + 1]
        return convolve1d(convolve1d(planes, taps, -1), taps, -2)

    def pool(planes):
        return planes.reshape(-1, 32, 2, 40, 2).mean(axis=(2, 4))

    brightness = np.sqrt(pixels / 255)
    dy, dx = 2 * np.array(np.gradient(brightness))
    cosines = np.cos(np.arctan2(dy, dx) - np.pi / 4 * np.arange(8)[:, None, None])
    gradients = pool(np.hypot(dx, dy) * np.maximum(cosines, 0) ** 3)
    gradients *= 160 / (blur(blur(gradients.sum(axis=0), 1), 2) + 0.04)
    fine = blur(np.concatenate([gradients, 255 * pool(brightness)]), 1)
    expected = np.concatenate([fine, blur(fine, 2)])
    inner = np.s_[:, 8:-8, 8:-8]
    expected = expected[inner] - 0.5
    np.testing.assert_allclose(Gradients(2, grey=True)(pixels)[inner], expected, atol=0.55)
    np.testing.assert_allclose(
        Gradients(2)(pixels)[inner], np.delete(expected, [8, 17], 0), atol=0.55
    )
