from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

import esrjax
from compress import DenseTable
from esrjax.models.file import to_bytes
from tests.helpers import TINY
from tests.synthetic import generated_shapes

KEY = jax.random.key(0)


def error(model, data):
    return esrjax.evaluate(model, data, normaliser="pixels").mean


def with_gaps(data):
    gaps = np.random.default_rng(0).random(data.known.shape) < 0.3
    return replace(data, points=np.where(gaps[..., None], np.nan, data.points))


def test_missing_landmarks_take_no_part(model, shapes, new_shapes):
    gappy = esrjax.train(with_gaps(shapes), TINY, key=KEY)
    assert error(gappy, new_shapes) < 1.5 * error(model, new_shapes)
    np.testing.assert_allclose(gappy.mean_shape, model.mean_shape, atol=0.015)
    whole, part = (
        esrjax.evaluate(model, d).landmark_errors for d in (new_shapes, with_gaps(new_shapes))
    )
    np.testing.assert_allclose(part, np.where(with_gaps(new_shapes).known, whole, np.nan))


def test_an_oblong_object_gets_an_oblong_crop_and_needs_no_box():
    def stretched(data):
        return esrjax.Dataset(
            [np.repeat(i, 3, axis=1) for i in data.images], data.points * (3, 1) + (1, 0)
        )

    config = TINY.replace(least_images=200)
    model = esrjax.train(stretched(generated_shapes(40)), config, key=KEY)
    test = stretched(generated_shapes(10, seed=1))
    assert model.framing.width > 2.5 * model.framing.height and error(model, test) < 4
    np.testing.assert_allclose(
        esrjax.align(model, test.images[0]).points,
        esrjax.evaluate(model, test).result.points[0],
        atol=1e-3,
    )
    assert esrjax.align(model, np.full((96, 288), 90, np.uint8)).confidence < 0.1


def test_several_objects_in_an_image_need_a_detector_or_boxes(shapes):
    pair = np.hstack(shapes.images[:2])
    data = esrjax.Dataset([pair, pair], [shapes.points[0], shapes.points[1] + (96, 0)])
    with pytest.raises(esrjax.InputError, match="Use a detector, or give boxes"):
        esrjax.train(data, TINY, key=KEY)


@pytest.mark.parametrize("settings", [None, {"rank": 6, "bits": 4}, {"atoms": 8, "sparsity": 2}])
def test_fine_tuning_learns_another_labelling(model, new_shapes, settings):
    def relabelled(data):
        return replace(
            data,
            points=data.points + 0.15 * (data.points.mean(axis=1, keepdims=True) - data.points),
        )

    base = esrjax.compress(model, key=KEY, **settings)[0] if settings else model
    tuned = esrjax.fine_tune(base, relabelled(generated_shapes(20, seed=2)), key=KEY)
    assert error(tuned, relabelled(new_shapes)) < 0.5 * error(base, relabelled(new_shapes))
    assert tuned.origin.terms == model.origin.terms and len(to_bytes(tuned)) > len(to_bytes(base))


@pytest.mark.parametrize("photos", [6, 30])
def test_fine_tuning_that_does_harm_is_not_kept(model, new_shapes, photos):
    data = generated_shapes(photos, seed=2)
    slips = np.random.default_rng(0).normal(0, 4, data.points.shape)
    tune = partial(esrjax.fine_tune, model, replace(data, points=data.points + slips), key=KEY)
    assert error(tune(validation=0), new_shapes) > 1.2 * error(model, new_shapes)
    assert tune() is model


def test_fine_tuning_a_few_photos_with_leaves_made_dense(model, new_shapes):
    leaves = DenseTable(jax.vmap(lambda table: table.dense())(model.stages.leaves))
    base = replace(model, stages=replace(model.stages, leaves=leaves))
    few, test = (replace(d, points=d.points + 3) for d in (generated_shapes(6, seed=2), new_shapes))
    assert error(esrjax.fine_tune(base, few, key=KEY), test) < 0.6 * error(base, test)
    with pytest.raises(esrjax.InputError, match="one photo"):
        esrjax.fine_tune(base, few[:1], key=KEY)
