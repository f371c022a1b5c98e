from dataclasses import replace

import numpy as np
import pytest

import esrjax
from esrjax.geometry.boxes import around, moved
from esrjax.geometry.metrics import area_under_curve, landmark_errors
from esrjax.geometry.procrustes import upright_mean
from esrjax.geometry.schemes import IBUG_68, guess_scheme
from esrjax.geometry.symmetry import infer_mirror


def test_each_normaliser():
    truth = np.zeros((1, 68, 2))
    truth[0, 42:48, 0] = 47, 47, 47, 65, 47, 47
    truth[0, 36:42, 0] = -15, 3, 3, 3, 3, 3
    expected = {"inter-pupil": 10, "inter-ocular": 6.25, "box": 2.5, "pixels": 5}
    for normaliser, value in expected.items():
        box = np.array([[0, 0, 100, 400]])
        errors = landmark_errors(truth + np.array([3, 4]), truth, box, normaliser, IBUG_68)
        np.testing.assert_allclose(errors, value)


def test_area_under_curve_is_the_integral():
    errors = np.random.default_rng(0).gamma(3, 2, 200)
    curve = (errors <= np.linspace(0, 8, 4001)[:, None]).mean(axis=1)
    assert area_under_curve(errors, 8) == pytest.approx(np.trapezoid(curve) / 4000, abs=1e-3)


def test_flattering_evaluations_are_announced(model, shapes, new_shapes, caplog):
    fair = esrjax.evaluate(model, new_shapes)
    assert (fair.trained_on, fair.boxes_from_truth, caplog.text) == (0, False, "")
    assert esrjax.evaluate(model, shapes).trained_on == 95
    assert "trained on 95 of these 100" in caplog.text
    padded = moved(around(new_shapes.points), np.zeros(2), 1.1)
    assert esrjax.evaluate(model, replace(new_shapes, boxes=padded)).boxes_from_truth


def test_other_landmarks_are_refused(model, new_shapes):
    with pytest.raises(esrjax.InputError, match="7 landmarks, but the data has 5"):
        esrjax.evaluate(model, replace(new_shapes, points=new_shapes.points[:, :5]))
    with pytest.raises(esrjax.InputError, match="needs the eyes"):
        esrjax.evaluate(model, new_shapes, normaliser="inter-pupil")


def test_the_mirror_of_real_faces_is_inferred(shared):
    typical, _ = upright_mean(esrjax.load_dataset(shared / "300w/train").points)
    assert guess_scheme(typical) == IBUG_68
    assert tuple(infer_mirror(typical)) == IBUG_68.mirror


def test_not_every_68_points_are_a_face():
    angles = np.linspace(0, 2 * np.pi, 68, endpoint=False)
    assert not guess_scheme(np.c_[np.cos(angles), np.sin(angles)]).is_face
