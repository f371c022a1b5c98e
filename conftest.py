import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from hypothesis import settings

import esrjax
from esrjax.demonstration import portrait
from tests.helpers import KEY, PAPER, SHARED, TINY, write_pts_folder
from tests.synthetic import generated_shapes

# On a GPU, the first process would take most of the memory and leave none to those that it starts.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

SLOW = Path(__file__).parent / "tests" / "slow.txt"
QUICK_COMPILER = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"


def pytest_configure(config):
    """Compiling takes most of the tests' time, so workers and children share a quick compiler."""
    if hasattr(config, "workerinput"):
        return
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    for name, value in {
        "jax_compilation_cache_dir": folder.name,
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)
    # XLA ends a process that is given a flag which it does not know, so another tries them first.
    flags = {"XLA_FLAGS": QUICK_COMPILER}
    trial = [sys.executable, "-c", "import jax; jax.devices('cpu')"]
    if not subprocess.run(trial, env=os.environ | flags, capture_output=True).returncode:
        os.environ.update(flags)


def pytest_collection_modifyitems(items):
    slow = [line for line in SLOW.read_text().splitlines() if not line.startswith("#")]
    for item in items:
        if any(part in item.nodeid for part in slow):
            item.add_marker(pytest.mark.slow)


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


@pytest.fixture(scope="session")
def examples(shapes):
    return esrjax.examples(shapes, TINY, key=KEY)


@pytest.fixture(scope="session")
def scenes(shapes):
    return esrjax.scenes(shapes)


@pytest.fixture(autouse=True)
def names_in_docstrings(request):
    """An example in a docstring runs in an empty folder, and may use these names."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    names = request.getfixturevalue("doctest_namespace")
    names |= {"esrjax": esrjax, "learning": esrjax.learning, "jax": jax, "jnp": jnp}
    names |= {"portrait": portrait, "config": TINY, "key": KEY}
    names["settings"] = esrjax.learning.detection.Settings(steps=20, rounds=2, width=16, depth=1)
    source = "".join(example.source for example in request.node.dtest.examples)
    for name in ("data", "examples", "scenes", "model"):
        if name in source:
            names[name] = request.getfixturevalue("shapes" if name == "data" else name)
