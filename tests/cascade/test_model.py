from dataclasses import replace

import jax
import numpy as np
import optax
import pytest

import esrjax
from tests.helpers import KEY, distance


def aligned(model, data):
    return esrjax.align_batch(model, data.images, data.boxes)


def test_a_truncated_model_is_less_sure_as_it_is_less_right(model, new_shapes, tmp_path):
    esrjax.save(esrjax.truncate(model, 1), tmp_path / "m.esr")
    short, whole = (aligned(m, new_shapes) for m in (esrjax.load(tmp_path / "m.esr"), model))
    assert distance(short.points, new_shapes.points) > 2 * distance(whole.points, new_shapes.points)
    assert np.median(short.confidence) < 0.3 < 0.7 < np.median(whole.confidence)
    sliced = replace(model, stages=jax.tree.map(lambda stacked: stacked[:1], model.stages))
    np.testing.assert_array_equal(aligned(sliced, new_shapes).confidence, short.confidence)
    with pytest.raises(esrjax.InputError, match="from 1 to 5"):
        esrjax.truncate(model, 6)


def test_a_truncated_model_tells_a_face_from_none(faces, photo):
    short = esrjax.truncate(faces, 5)
    assert esrjax.align(short, photo, (170, 150, 360, 335)).confidence > 0.5
    assert esrjax.align(short, photo, (20, 380, 210, 565)).confidence < 0.1


@pytest.mark.parametrize("kind", ["model", "sparse_model", "paper_model"])
def test_combine_undoes_partition(kind, request, new_shapes):
    model, image, box = request.getfixturevalue(kind), new_shapes.images[0], new_shapes.boxes[0]
    before, after = (
        esrjax.align(m, image, box) for m in (model, esrjax.combine(*esrjax.partition(model)))
    )
    assert distance(before.points, after.points) < 0.01
    assert after.confidence == pytest.approx(before.confidence, abs=0.01)


def test_optax_tunes_a_model_that_is_then_quantised_and_saved(model, examples, shapes, tmp_path):
    weights, rest = esrjax.partition(model)
    wanted, optimiser = model.framing.to_pixels(examples.truth) + 2, optax.adam(0.05)

    def loss(weights):
        found = jax.vmap(esrjax.predict, (None, 0))(esrjax.combine(weights, rest), examples.crops)
        return ((found.points - wanted) ** 2).mean()

    def step(carry, _):
        updates, moments = optimiser.update(jax.grad(loss)(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], updates), moments), None

    (tuned, _), _ = jax.lax.scan(step, (weights, optimiser.init(weights)), length=50)
    small, _ = esrjax.compress(esrjax.combine(tuned, rest), key=KEY, rank=10, bits=8)
    esrjax.save(small, tmp_path / "m.esr")
    assert small.stages.linear.codes.dtype == np.int8
    before, after = (
        distance(aligned(m, shapes).points, shapes.points + 2)
        for m in (model, esrjax.load(tmp_path / "m.esr"))
    )
    assert after < before / 2


def test_only_numbers_are_leaves(model):
    doubled = jax.tree.map(lambda array: 2 * array, model)
    assert doubled.origin == model.origin and doubled.origin.terms == "For tests only."
