from dataclasses import replace

import jax
import numpy as np

import esrjax
from esrjax import learning
from esrjax.learning.boosting import draw_ferns
from esrjax.learning.population import Population
from esrjax.learning.starts import donors, mean_shape, representative_shapes
from tests.helpers import PAPER, distance
from tests.learning import reference


def all_of(rows):
    return Population(np.ones(rows, bool))


def test_the_preset_has_the_papers_parameters():
    paper = esrjax.Config.preset("paper")
    assert (paper.stages, paper.ferns_per_stage, paper.depth, paper.probes) == (10, 500, 5, 400)
    assert (paper.shrinkage, paper.starts_per_image, paper.test_starts) == (1000, 20, 5)


def test_a_stage_learns_what_the_reference_learns(shapes):
    examples = esrjax.examples(shapes[:30], PAPER.replace(validation=0))
    state = learning.init(examples, PAPER, key=jax.random.key(1))
    after, _ = learning.update(state, examples, PAPER)
    stage, moved = jax.tree.map(lambda stacked: stacked[0], after.stages), after.shapes
    framing, starts = examples.framing, state.shapes

    draws = draw_ferns(state.mean_shape, np.zeros((14, 2)), PAPER, key=state.stage_key(2))
    images = np.repeat(np.asarray(examples.crops), 5, axis=0)
    before = framing.to_pixels(np.asarray(starts, float)).reshape(150, -1, 2)
    truths = framing.to_pixels(np.repeat(np.asarray(examples.truth), 5, axis=0))
    indexing = (
        framing.to_pixels(np.asarray(state.mean_shape, float)),
        np.asarray(stage.probes.landmark),
        np.asarray(stage.probes.offset, float).T * framing.box_pixels,
    )
    random = np.asarray(draws.projections), np.asarray(draws.thresholds)
    ferns = reference.learn_stage(images, before, truths, *indexing, *random, beta=20)

    pairs, thresholds, outputs = map(np.array, zip(*ferns))
    np.testing.assert_array_equal(np.asarray(stage.ferns.pairs).T, pairs)
    np.testing.assert_allclose(np.asarray(stage.ferns.threshold).T, thresholds, rtol=1e-3)
    np.testing.assert_allclose(stage.leaves.values * framing.box_pixels, outputs, atol=1e-3)
    after = [reference.apply_stage(i, s, *indexing, ferns) for i, s in zip(images, before)]
    np.testing.assert_allclose(framing.to_pixels(moved).reshape(150, -1, 2), after, atol=1e-2)


def test_prediction_is_the_median_of_the_reference_cascade(paper_model, new_shapes):
    model, framing = jax.device_get(paper_model), paper_model.framing
    pixels = esrjax.crop(model, new_shapes.images[0], new_shapes.boxes[0]).pixels
    mean, fits = framing.to_pixels(model.mean_shape), []
    for shape in framing.to_pixels(model.starts):
        for index in range(3):
            stage = jax.tree.map(lambda x, index=index: x[index], model.stages)
            outputs = stage.leaves.values * framing.box_pixels
            ferns = list(zip(stage.ferns.pairs.T, stage.ferns.threshold.T, outputs))
            offsets = stage.probes.offset.T.astype(float) * framing.box_pixels
            shape = reference.apply_stage(
                pixels, shape, mean, stage.probes.landmark, offsets, ferns
            )
        fits.append(shape)
    result = esrjax.predict(paper_model, pixels)
    middle = np.median(fits, axis=0)
    np.testing.assert_allclose(result.points, middle, atol=1e-3)
    spread = np.sqrt(((fits - middle) ** 2).sum(axis=2).mean(axis=0))
    np.testing.assert_allclose(result.spread, spread, atol=1e-3)


def test_results_stay_in_the_span_of_the_training_shapes(shapes):
    """Equation 8. Shapes are complex vectors here, as normalising may turn and scale them."""
    rng = np.random.default_rng(0)
    span = np.c_[np.ones(7), shapes.points[0] @ (1, 1j), rng.normal(size=(7, 2)) @ (1, 1j)]
    projection = span @ np.linalg.pinv(span)
    flat = (shapes.points @ (1, 1j)) @ projection.T
    data = replace(shapes, points=np.stack([flat.real, flat.imag], axis=-1))
    model = esrjax.train(data, PAPER, key=jax.random.key(0))

    noise = rng.integers(0, 256, (8, 96, 96), np.uint8)
    points = esrjax.align_batch(model, noise, shapes.boxes[:8], starts=1).points @ (1, 1j)
    assert np.abs(points - points @ projection.T).max() < 1e-3
    assert np.abs(points - points.mean(axis=0)).max() > 1
    assert distance(shapes.points, data.points) > 0.5


def test_starts_are_other_images_drawn_without_replacement():
    drawn = donors(all_of(30), np.random.default_rng(0).random((30, 20))).tolist()
    assert all(len(set(row)) == 20 and image not in row for image, row in enumerate(drawn))


def test_the_mean_shape_ignores_rotation():
    rng = np.random.default_rng(0)
    true = rng.normal(size=(9, 2)) @ (1, 1j)
    true -= true.mean()
    turned = true * np.exp(1j * np.linspace(-1, 1, 21))[:, None]
    mean = mean_shape(np.stack([turned.real, turned.imag], axis=-1, dtype="f4"), all_of(21))
    np.testing.assert_allclose(np.asarray(mean) @ (1, 1j), true, atol=1e-4)


def test_no_test_start_is_a_single_annotation():
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(12, 4, 2)).astype(np.float32)
    shapes[0] += 50
    starts = representative_shapes(shapes, shapes.mean(axis=0), 5, all_of(12))
    assert np.abs(starts[:, None] - shapes[None]).max(axis=(2, 3)).min() > 0.05
