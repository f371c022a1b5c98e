import json

import jax
import numpy as np
import pytest

import esrjax
from compress import SparseTable
from esrjax.models.file import to_bytes
from esrjax.shrinking.trial import Trial
from tests.helpers import distance, write_pts_folder
from tests.synthetic import generated_shapes

KEY = jax.random.key(0)


def error(model, data):
    return esrjax.evaluate(model, data, normaliser="pixels").mean


def test_sparse_training_keeps_leaves_as_codes(sparse_model):
    assert isinstance(sparse_model.stages.leaves, SparseTable)
    assert sparse_model.stages.leaves.codes.shape == (5, 24, 16, 3)


@pytest.mark.parametrize("method", ["pca", "sparse"])
def test_a_compressed_model_is_smaller_and_still_good(method, dense_model, new_shapes):
    small, report = esrjax.compress(dense_model, method, key=KEY)
    assert report.size_after == len(to_bytes(small)) < 0.6 * report.size_before
    assert error(small, new_shapes) < 1.2 * error(dense_model, new_shapes)
    assert np.median(esrjax.evaluate(small, new_shapes).result.confidence) > 0.6


@pytest.mark.parametrize("settings", [{"rank": 4, "bits": 2}, {"atoms": 8, "sparsity": 1}])
def test_refinement_helps_on_new_images(settings, model):
    plain, _ = esrjax.compress(model, key=KEY, **settings)
    refined = Trial.of(model, generated_shapes(100, seed=2), key=KEY).refined(plain, key=KEY)
    # Sparse leaves gain about 3%, which a few held-out images cannot show.
    many = generated_shapes(300, seed=3)
    assert error(refined, many) < error(plain, many)


def test_compressing_with_data_refines(model):
    unseen = generated_shapes(100, seed=2)
    refined, report = esrjax.compress(model, key=KEY, data=unseen, rank=4, bits=2)
    assert report.error_after < report.error_unrefined
    assert refined.origin.terms == "For tests only." and "refined" in refined.origin.history[-1]


def test_a_size_limit_is_kept_or_declared_impossible(run, model_path, shapes, tmp_path):
    arguments = "compress", model_path, "--out", tmp_path / "small.esr", "--method", "pca"
    status, _, err = run(*arguments, "--max-size", "5KB")
    assert status == 1 and "no setting fits" in err and not list(tmp_path.iterdir())
    data = write_pts_folder(shapes, tmp_path / "data")
    status, out, _ = run(*arguments, "--max-size", "32 kb", "--data", data, "--json")
    report = json.loads(out)
    assert status == 0 and report["size_before"] > 40_000 and report["error_after"] < 3
    assert 27_000 < (tmp_path / "small.esr").stat().st_size == report["size_after"] <= 32_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "pca", "atoms": 8}, "go with"),
        ({"bits": 16}, "would take"),
        ({"bits": 1}, "from 2 to 16"),
        ({"rank": 4, "max_size": 9000}, "one or the other"),
    ],
)
def test_settings_that_make_no_sense(model, settings, message):
    with pytest.raises(esrjax.InputError, match=message):
        esrjax.compress(model, key=KEY, **settings)


def test_a_model_never_replaces_itself(run, model_path):
    status, _, err = run("compress", model_path, "--out", model_path, "--force")
    assert status == 1 and "is an input" in err


def test_the_defaults_shrink_a_model_that_is_compressed_already(run, faces, photo, tmp_path):
    assert run("compress", "--out", tmp_path / "small.esr")[0] == 0
    small = esrjax.load(tmp_path / "small.esr")
    assert len(to_bytes(small)) <= 0.75 * len(to_bytes(faces))
    assert distance(*(esrjax.align(each, photo).points for each in (small, faces))) < 3.5
