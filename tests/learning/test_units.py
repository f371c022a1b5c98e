import jax
import numpy as np

import esrjax
from esrjax.learning.population import Population
from esrjax.learning.units import with_units
from esrjax.training.augmentation import copied_rows
from tests.helpers import KEY, TINY


def test_units_learn_what_no_linear_term_can():
    features = np.random.default_rng(0).normal(100, 30, (2000, 10)).astype("f4")
    targets = abs(features[:, :2] - 100)
    targets -= targets.mean(axis=0)
    config = TINY.replace(probes=8, units=8, descent_steps=2000, noise=0.1, linear_rate=1.0)
    start, everyone = np.zeros((10, 2), "f4"), Population(np.ones(2000, bool))
    linear = jax.jit(with_units)(
        start, np.eye(2, dtype="f4"), features, targets, everyone, config, key=KEY
    )
    assert abs(jax.vmap(linear)(features) - targets).mean() < 0.2 * abs(targets).mean()
    assert (np.diff(jax.vmap(linear.coordinates)(features).var(axis=0)) <= 0).all()


def test_rare_shapes_get_more_copies(shapes):
    truth = (shapes.points - shapes.points.mean(axis=1, keepdims=True)) / 60
    truth[5, 0] = truth[5, 1] + 0.01
    counts = np.bincount(copied_rows(truth, 400, 1.0))
    assert counts.argmax() == 5 and counts[5] > 2 * np.median(counts) and counts.sum() == 300
    assert not len(copied_rows(truth, 0, 0.0))


def test_a_model_with_units_can_be_fine_tuned(faces, photo, tmp_path):
    truth = esrjax.align(faces, photo).points + 4
    boxes = np.array([170, 150, 360, 335]) + np.random.default_rng(0).normal(0, 4, (3, 4))
    short = esrjax.truncate(faces, 2)
    data = esrjax.Dataset([photo] * 3, [truth] * 3, boxes)
    esrjax.save(esrjax.fine_tune(short, data, key=KEY, stages=1, validation=0), tmp_path / "m.esr")
    before, after = (
        esrjax.evaluate(m, data).mean for m in (short, esrjax.load(tmp_path / "m.esr"))
    )
    assert after < before
