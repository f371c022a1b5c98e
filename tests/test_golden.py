"""Files of every released format version must open whole. Never regenerate these: add new ones."""

import json
import shutil
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import esrjax
from esrjax.learning import Pixels, State
from esrjax.training.checkpoints import Checkpoints
from tests.golden import run
from tests.helpers import GOLDEN, distance, same_arrays

EXPECTED = json.loads((GOLDEN / "expected.json").read_text())
PATTERN = (np.add.outer(np.arange(64) ** 2 // 7, 5 * np.arange(64)) % 256).astype(np.uint8)


@pytest.mark.parametrize(
    "name", ["dense-1.esr", "pca-1.esr", "sparse-1.esr", "pca-2.esr", "units-2.esr"]
)
def test_models(name):
    model = esrjax.load(GOLDEN / name)
    result = esrjax.align(model, PATTERN, (12, 12, 51, 51))
    assert distance(result.points, EXPECTED[name]["points"]) < 0.05
    assert result.confidence == pytest.approx(EXPECTED[name]["confidence"], abs=0.01)
    assert model.origin.terms == "Golden."
    if (uncertainty := EXPECTED[name].get("uncertainty")) is None:
        assert result.uncertainty is None
    else:
        assert result.uncertainty == pytest.approx(uncertainty, rel=0.01)


def test_a_stored_detector():
    frames = esrjax.detect(esrjax.load(GOLDEN / "pca-2.esr").detector, PATTERN).frames
    np.testing.assert_allclose(frames[3, 4], EXPECTED["pca-2.esr"]["frame"], atol=0.1)


def test_the_settings_of_a_stored_model_serve_for_further_training():
    stored = esrjax.load(GOLDEN / "pca-1.esr").origin.config
    config = esrjax.Config.recorded(stored)
    assert config.probes == stored["probes"] and config.ridge == stored["ridge"]
    assert config.threshold_width == esrjax.Config().threshold_width  # Its own was of another kind.


def test_gallery(tmp_path):
    gallery = esrjax.Gallery(shutil.copy(GOLDEN / "gallery-1.db", tmp_path))
    assert gallery.people() == {"Pattern": 1}
    assert gallery.identify(PATTERN, cropped=True)[0].name == "Pattern"


def test_the_arrays_of_a_checkpoint(tmp_path):
    folder = shutil.copytree(GOLDEN / "checkpoint-1", tmp_path / "checkpoint")
    model, zero = esrjax.load(GOLDEN / "pca-1.esr"), jnp.zeros(())
    blank = jax.tree.map(jnp.zeros_like, model.stages)
    fresh = State(jnp.zeros((2, 1, 3, 2)), zero, zero, blank, zero, zero, zero, Pixels(), None)
    state = Checkpoints(folder, {"seed": 0}).restore(fresh)
    assert same_arrays(replace(model, stages=state.stages).stage(0), model.stage(0))
    assert state.shapes.ravel().tolist() == list(range(12))


@pytest.mark.parametrize("name", ["run-1.esr", "run-2.esr"])
def test_an_interrupted_run_goes_on(name, tmp_path):
    shutil.copytree(GOLDEN / f"{name}.checkpoint", tmp_path / f"{name}.checkpoint")
    seen = []
    model = run.train(tmp_path / name, seen.append)
    assert [progress.stage for progress in seen] == [3]
    assert seen[0].validation_error == pytest.approx(
        esrjax.evaluate(model, held_out()).mean, rel=0.01
    )
    assert model.stage(0).ferns.pairs.ravel().tolist() == EXPECTED[name]["first_pairs"]


def held_out():
    examples = esrjax.examples(run.DATA, run.CONFIG)
    shades = examples.crops[examples.held_out].min(axis=(1, 2))
    return run.DATA[np.asarray(shades) - 40]
