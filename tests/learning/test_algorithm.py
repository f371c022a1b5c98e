from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import esrjax
from esrjax import learning
from esrjax.features.probes import FeatureMap
from tests.helpers import KEY, TINY, distance, same_arrays


def error(model, data):
    return esrjax.evaluate(model, data, normaliser="pixels").mean


def alike(probes, others):
    return np.allclose(probes.offset, others.offset, atol=1e-3)


@pytest.fixture(scope="module")
def start(examples):
    return learning.init(examples, TINY, key=KEY)


@pytest.fixture(scope="module")
def sweep(examples):
    def fit(rate, key):
        config = TINY.replace(learning_rate=rate, linear_rate=2 * rate)
        return learning.fit(examples, config, key=key)

    keys = jnp.stack([KEY, KEY, jax.random.key(1)])
    models = jax.jit(jax.vmap(fit))(jnp.array([0, 0.4, 0.4]), keys)
    assert "a batch of shape (3,)" in repr(models)
    return [jax.tree.map(lambda stacked, i=i: stacked[i], models) for i in range(3)]


def test_fit_maps_over_settings_and_keys(sweep, model, new_shapes):
    idle, usual, reseeded = sweep
    assert error(idle, new_shapes) > 4
    assert alike(usual.stages.probes, model.stages.probes)
    assert not alike(usual.stages.probes, reseeded.stages.probes)
    assert error(usual, new_shapes) == pytest.approx(error(model, new_shapes), rel=0.15)
    confidences = [esrjax.align_batch(m, new_shapes.images, new_shapes.boxes) for m in sweep[:2]]
    assert np.median(confidences[0].confidence) < 0.3 < 0.7 < np.median(confidences[1].confidence)


def test_a_model_from_a_sweep_saves_compresses_and_exports(sweep, new_shapes, tmp_path):
    esrjax.save(sweep[1], tmp_path / "m.esr")
    small, _ = esrjax.compress(esrjax.load(tmp_path / "m.esr"), key=KEY, rank=8)
    assert error(small, new_shapes) < 1.5
    assert esrjax.export_model(small, tmp_path / "m.mlir", "stablehlo")[0].stat().st_size


def test_train_is_a_loop_around_update(start, examples, model):
    state, _ = learning.update(start, examples, TINY)
    first = jax.tree.map(lambda stacked: stacked[0], state.stages)
    assert alike(first.probes, model.stage(0).probes)
    assert (first.ferns.pairs == model.stage(0).ferns.pairs).mean() > 0.8
    np.testing.assert_allclose(first.linear.scale, model.stage(0).linear.scale, rtol=1e-2)


def test_training_moves_shapes_as_prediction_does(start, examples):
    state, _ = learning.update(start, examples, TINY)
    stage = jax.tree.map(lambda stacked: stacked[0], state.stages)

    def apply(pixels, shape):
        image = FeatureMap.of(pixels, examples.framing, state.channels)
        return stage(image, shape, state.mean_shape)[0]

    moved = jax.jit(jax.vmap(apply))(examples.crops, start.shapes[:, 0])
    assert distance(moved, state.shapes[:, 0]) < 1e-4


def test_held_out_images_teach_nothing(examples):
    held = examples.held_out
    spoilt = replace(
        examples, truth=examples.truth.at[held].add(3.0), crops=examples.crops.at[held].set(255)
    )
    (ours, good), (theirs, bad) = (
        learning.update(learning.init(each, TINY, key=KEY), each, TINY)
        for each in (examples, spoilt)
    )
    assert same_arrays(ours.stages, theirs.stages)
    assert (
        good.training_error == bad.training_error and good.validation_error < bad.validation_error
    )


def test_steps_out_of_order_are_refused(start, examples):
    with pytest.raises(esrjax.InputError, match="no stage"):
        learning.finish(start, examples, TINY)
    with pytest.raises(esrjax.InputError, match="all 5 stages"):
        learning.update(replace(start, done=jnp.int32(5)), examples, TINY)


def test_parts_of_ones_own(shapes, new_shapes):
    def dark_and_light(pixels):
        return jnp.stack([pixels, 255 - pixels])

    def first_against_best(candidates, with_target, preference):
        return jnp.stack([0, jnp.argmax(jnp.abs(with_target) * candidates.probe_gains)])

    model = esrjax.train(shapes, TINY, key=KEY, channels=dark_and_light, select=first_against_best)
    assert set(model.stages.probes.channel.ravel().tolist()) == {0, 1}
    assert not model.stages.ferns.pairs[:, 0].any() and model.stages.ferns.pairs[:, 1].any()
    assert error(model, new_shapes) < 2.5


def test_channels_of_the_wrong_type_are_explained(examples):
    with pytest.raises(esrjax.InputError, match="uint8"):
        learning.init(examples, TINY, key=KEY, channels=lambda pixels: pixels[None] / 255)
