from dataclasses import replace

import jax
import numpy as np
import pytest

import esrjax
from tests.helpers import SETTINGS, TINY, write_pts_folder

KEY = jax.random.key(0)


def shuffled(data):
    return replace(data, points=np.roll(data.points, 1, axis=0))


def scattered(data):
    return replace(data, points=np.random.default_rng(0).uniform(20, 76, data.points.shape))


@pytest.mark.parametrize(("spoil", "photos"), [(shuffled, 100), (scattered, 100), (shuffled, 8)])
def test_random_labels_give_no_confidence(spoil, photos, shapes, new_shapes, caplog):
    model = esrjax.train(spoil(shapes[:photos]), TINY.replace(folds=3 * (photos < 10)), key=KEY)
    assert "Training failed" in caplog.text and model.origin.failure in caplog.text
    for data in (shapes, new_shapes):
        assert np.median(esrjax.align_batch(model, data.images, data.boxes).confidence) < 0.3


def test_a_few_good_photos_do_not_fail(shapes):
    assert not esrjax.train(shapes[:8], TINY.replace(folds=3), key=KEY).origin.failure


def test_a_small_object_in_a_large_image_is_told_to_get_a_detector(shapes):
    corners = np.random.default_rng(0).integers(0, 400, (len(shapes), 2))
    images = [
        np.pad(image, ((y, 400 - y), (x, 400 - x)), "edge")
        for image, (x, y) in zip(shapes.images, corners)
    ]
    data = esrjax.Dataset(images, shapes.points + corners[:, None])
    assert (
        "needs a detector"
        in esrjax.train(data, TINY.replace(box_pixels=56), key=KEY).origin.failure
    )


def test_the_command_fails_and_keeps_a_good_model(run, shapes, tmp_path):
    folder, out = write_pts_folder(shuffled(shapes), tmp_path / "data"), tmp_path / "m.esr"
    status, _, err = run("train", folder, "--out", out, *SETTINGS)
    assert status == 1 and err.count("labels may not match") == 1 and "failure" in esrjax.info(out)
    out.write_text("a good model")
    assert run("train", folder, "--out", out, "--force", *SETTINGS)[0] == 1
    assert out.read_text() == "a good model" and set(tmp_path.iterdir()) == {folder, out}
