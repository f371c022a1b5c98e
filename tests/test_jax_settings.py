"""Researchers change JAX's global settings, and the library must work under them."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

import compress
import esrjax
import nmf
from tests.helpers import TINY, distance


@pytest.fixture(autouse=True, scope="module")
def unusual_settings(model):
    settings = {"jax_enable_x64": True, "jax_default_prng_impl": "rbg"}
    before = {name: getattr(jax.config, name) for name in settings}
    for name, value in settings.items():
        jax.config.update(name, value)
    yield
    for name, value in before.items():
        jax.config.update(name, value)


def test_landmarks(shapes, new_shapes, tmp_path):
    key = jax.random.key(0)
    esrjax.train(shapes, TINY, key=key, out=tmp_path / "m.esr")
    small, _ = esrjax.compress(esrjax.load(tmp_path / "m.esr"), key=key, rank=8)
    assert esrjax.evaluate(small, new_shapes, normaliser="pixels").mean < 1.5


def test_tracking(model, new_shapes):
    tracker, image = esrjax.Tracker(replace(model)), new_shapes.images[0]
    tracker.update(image, new_shapes.boxes[:1])
    assert distance(tracker.update(image)[0].points, new_shapes.points[0]) < 2


def test_detection(faces, photo, scenes):
    assert esrjax.align(replace(faces, detector=replace(faces.detector)), photo).confidence > 0.5
    detection, settings = esrjax.learning.detection, esrjax.learning.detection.Settings(depth=1)
    state = jax.eval_shape(partial(detection.init, scenes, settings), key=jax.random.key(0))
    assert jax.eval_shape(detection.update, state, scenes, settings)[1].score_loss.dtype == "f4"


def test_arrays():
    key, samples = jax.random.key(0), np.outer(np.arange(1.0, 9), np.arange(1.0, 6))
    state = nmf.plain.fit(samples, 1, key=key)
    codes = nmf.plain.encode(samples, state.bases)
    np.testing.assert_allclose(codes @ state.bases, samples, rtol=1e-2)
    assert nmf.INMFClassifier().fit(np.eye(3), list("abc")).predict([[0, 5, 1]]) == ["b"]
    atoms = compress.sample_dictionary(samples, 2, key=key)
    _, coefficients = compress.omp(samples, atoms, 1)
    np.testing.assert_allclose(coefficients[:, 0], np.linalg.norm(samples, axis=1), rtol=1e-12)
