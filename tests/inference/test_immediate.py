import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from esrjax.inference.immediate import Immediate


@pytest.fixture
def cache(tmp_path):
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield tmp_path
    jax.config.update("jax_compilation_cache_dir", before)


def test_a_kept_program_spares_the_tracing_but_only_of_its_own_job(model, dense_model, cache):
    crop, traces = np.arange(4, dtype=np.uint8), []

    def run(model, factor):
        def scaled(model, crop, factor):
            traces.append(factor)
            return factor * model.mean_shape[0, 0] * crop

        result = Immediate(scaled)(model, crop, factor)
        np.testing.assert_allclose(result, factor * model.mean_shape[0, 0] * crop, rtol=1e-6)

    run(model, 2)
    run(model, 2)
    assert traces == [2]
    run(model, 3)
    run(dense_model, 3)
    assert traces == [2, 3, 3]
    for path in cache.glob("esrjax-*"):
        path.write_bytes(path.read_bytes()[:500])
    run(model, 2)
    run(model, 2)
    assert traces == [2, 3, 3, 2]


def test_a_command_gives_one_result_whatever_its_cache_has_lost(model_path, folder, tmp_path):
    command = [sys.executable, "-m", "esrjax", "align", folder / "shape000.png"]
    command += ["--model", model_path, "--box", "19,19,77,77"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    first = subprocess.check_output(command, env=environment)
    (kept,) = (tmp_path / "cache").glob("esrjax-*")
    kept.unlink()
    assert [subprocess.check_output(command, env=environment) for _ in range(2)] == [first] * 2
