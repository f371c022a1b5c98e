import os

import jax
import pytest
from hypothesis import settings

import esrjax
from esrjax.demonstration import portrait
from tests.helpers import PAPER, SHARED, TINY, write_pts_folder
from tests.synthetic import generated_shapes

# On a GPU, the first process would take most of the memory and leave none to those that it starts.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("jax")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shapes():
    return generated_shapes(100)


@pytest.fixture(scope="session")
def new_shapes():
    return generated_shapes(40, seed=1)


@pytest.fixture(scope="session")
def model(shapes):
    return esrjax.train(shapes, TINY, key=jax.random.key(0), terms="For tests only.")


@pytest.fixture(scope="session")
def dense_model(shapes):
    return esrjax.train(shapes, TINY.replace(leaves="dense"), key=jax.random.key(0))


@pytest.fixture(scope="session")
def sparse_model(shapes):
    config = TINY.replace(leaves="sparse", atoms=32, sparsity=3)
    return esrjax.train(shapes, config, key=jax.random.key(0))


@pytest.fixture(scope="session")
def paper_model(shapes):
    return esrjax.train(shapes, PAPER, key=jax.random.key(0))


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    esrjax.save(model, path := tmp_path_factory.mktemp("model") / "shapes.esr")
    return path


@pytest.fixture
def folder(new_shapes, tmp_path):
    return write_pts_folder(new_shapes[:6], tmp_path / "data")


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real data is absent")
    return SHARED


@pytest.fixture
def run(capsys):
    """Run the command line; returns its exit status, stdout and stderr."""
    from esrjax.cli import main

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def faces():
    return esrjax.pretrained()


@pytest.fixture(scope="session")
def photo():
    return portrait()
