from dataclasses import replace
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest

import esrjax
from esrjax.models.file import to_bytes
from esrjax.training.validation import hold_out, photo_keys, source_photos
from tests.helpers import KEY, TINY, compilations, distance, same_arrays
from tests.synthetic import generated_shapes


@pytest.mark.parametrize("kind", ["model", "dense_model", "sparse_model"])
def test_every_kind_of_leaves_learns(kind, request, new_shapes):
    model = request.getfixturevalue(kind)
    assert distance(new_shapes.points.mean(axis=0), new_shapes.points) > 4
    assert esrjax.evaluate(model, new_shapes, normaliser="pixels").mean < 1.3


def test_one_seed_gives_one_model_and_a_sweep_compiles_nothing(model, shapes):
    with compilations() as compiled:
        again = esrjax.train(shapes, TINY, key=KEY, terms="For tests only.")
        swept = esrjax.train(shapes, TINY.replace(shrinkage=50, ridge=2.0), key=KEY)
    assert not compiled
    assert to_bytes(again) == to_bytes(model)
    assert not same_arrays(swept.stages, model.stages)
    other = esrjax.train(shapes, TINY, key=jax.random.key(1))
    assert not same_arrays(other.stages.probes, model.stages.probes)


def test_one_image_is_fitted_exactly(shapes):
    model = esrjax.train(shapes[:1], TINY.replace(stages=8), key=KEY)
    assert esrjax.evaluate(model, shapes[:1], normaliser="pixels").mean < 0.2


@pytest.mark.parametrize("landmarks", [1, 2])
def test_very_few_landmarks(landmarks):
    model = esrjax.train(generated_shapes(60, landmarks=landmarks), TINY, key=KEY)
    test = generated_shapes(20, landmarks=landmarks, seed=1)
    assert esrjax.evaluate(model, test, normaliser="pixels").median < 1.5


def test_the_faces_of_one_photo_stay_together():
    names = ["afw_17_1", "afw_17_2", "afw_17_2_mirror", "copy", "other"]
    names += [f"image_{i:04}" for i in range(20)] + [f"frame_{i}" for i in range(1, 41)]
    data = esrjax.Dataset([Path(f"{name}.jpg") for name in names], np.zeros((65, 1, 2)))
    photos = source_photos(photo_keys(data, ["a", "b", "c", "a", *map(str, range(61))]))
    assert len(set(photos[:4])) == 1
    assert len(set(photos)) == 62
    for seed in range(10):
        held = hold_out(photos, 0.5, np.random.default_rng(seed))
        assert len(set(held[:4])) == 1 and len(set(photos[held])) == 31


def fish(count, *, facing_one_way):
    """Two end points, among like marks. Only a fish that faces one way has a side to go by."""
    rng, images, points = np.random.default_rng(0), [], []
    for _ in range(count):
        ends = np.array([[18, 32], [46, 32]]) + rng.normal(0, 3, (2, 2))
        image = cv2.resize(rng.uniform(60, 190, (12, 12)), (64, 64)).astype(np.uint8)
        shades = (255, 0) if facing_one_way else (255, 255)
        for end, shade in zip(ends, shades):
            cv2.circle(image, end.round().astype(int).tolist(), 3, shade, -1)
            if facing_one_way:
                decoy = end + rng.choice([-1, 1], 2) * rng.uniform(4, 7, 2)
                cv2.circle(image, decoy.round().astype(int).tolist(), 3, 255 - shade, -1)
        images.append(image)
        points.append(ends.round())
    return esrjax.Dataset(images, points, [(8, 8, 55, 55)] * count)


@pytest.mark.parametrize("facing_one_way", [True, False])
def test_validation_decides_on_mirroring(facing_one_way):
    data = fish(40, facing_one_way=facing_one_way)
    assert esrjax.examples(data, TINY).scheme.mirror == (() if facing_one_way else (1, 0))
    assert esrjax.examples(data, TINY.replace(mirror=True)).scheme.mirror == (1, 0)


def test_a_lopsided_shape_cannot_be_mirrored(shapes):
    with pytest.raises(esrjax.InputError, match="not left-right symmetric"):
        esrjax.train(shapes, TINY.replace(mirror=True), key=KEY)


def test_a_box_that_misses_its_points_is_named(shapes):
    boxes = shapes.boxes.copy()
    boxes[7] = 0, 0, 6, 6
    with pytest.raises(esrjax.InputError, match="outside the box in record 7"):
        esrjax.train(replace(shapes, boxes=boxes), TINY, key=KEY)


@pytest.mark.parametrize(
    "change", [{"stages": 0}, {"depth": 2.5}, {"leaves": "x"}, {"ridge": np.nan}, {"stagez": 1}]
)
def test_a_bad_setting_is_named(change):
    with pytest.raises(esrjax.InputError, match=next(iter(change))):
        TINY.replace(**change).checked()


def test_choices_mean_what_they_say(model, shapes):
    assert TINY.replace(mirror=0).checked().mirror is False
    with pytest.raises(esrjax.InputError, match="givn"):
        esrjax.train(shapes, TINY, key=KEY, boxes="givn")
    with pytest.raises(esrjax.InputError, match="givn"):
        esrjax.evaluate(model, shapes, boxes="givn")


def test_confidence_tells_objects_from_backgrounds(model, new_shapes):
    rng = np.random.default_rng(0)
    empty = [cv2.resize(rng.integers(0, 255, (n, n), np.uint8), (96, 96)) for n in range(2, 42)]
    present = esrjax.align_batch(model, new_shapes.images, new_shapes.boxes).confidence
    absent = esrjax.align_batch(model, empty, new_shapes.boxes).confidence
    assert np.median(present) > 0.7 and absent.max() < 0.2
    assert (present[:, None] > absent).mean() > 0.99
