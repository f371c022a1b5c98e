"""Running a function of one crop with the least delay, in each call and in each new process."""

import hashlib
import os
import platform
import secrets
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jaxlib.xla_client import make_cpu_client
from jaxtyping import Array

import compress
from esrjax._base.compilation import CPU_OPTIONS
from esrjax._base.files import write_atomically
from esrjax.cascade.model import Model

Program = Callable[[Model, np.ndarray], Array]


class Immediate:
    """`function(model, crop, setting)`, compiled for the CPU to run in the thread that calls it.

    Handing one crop to JAX's own threads can take as long as aligning it, and handing it to a GPU
    takes longer. JAX's switch for this is global, so the function gets a client of its own.
    """

    def __init__(self, function: Callable[[Model, Array, Any], Array]) -> None:
        self._client: Any = make_cpu_client(asynchronous=False)
        self._function, self._jitted = function, _jit(function)
        self._known: WeakKeyDictionary[Model, tuple[Model, dict[Hashable, Program]]]
        self._known = WeakKeyDictionary()

    def __call__(self, model: Model, crop: np.ndarray, setting: Hashable) -> np.ndarray:
        if (known := self._known.get(model)) is None:
            copy = jax.device_put(jax.device_get(model), self._client.devices()[0])
            known = self._known[model] = copy, {}
        copy, programs = known
        if setting not in programs:
            programs[setting] = self._program(copy, crop, setting)
        return np.asarray(programs[setting](copy, crop))

    def _program(self, model: Model, crop: np.ndarray, setting: Hashable) -> Program:
        """Kept in JAX's cache, if it has one. JAX itself must trace a program to look it up."""
        if not (folder := jax.config.jax_compilation_cache_dir):  # type: ignore[attr-defined]
            return lambda model, crop: self._jitted(model, crop, setting)
        arrays, inputs = jax.tree.flatten(((model, crop), {}))
        kinds = [(array.shape, array.dtype) for array in arrays]
        identity = repr((self._function.__name__, inputs, kinds, setting, _circumstances()))
        path = Path(folder, f"esrjax-{hashlib.sha256(identity.encode()).hexdigest()}")
        with suppress(Exception):  # A file that is damaged can raise anything.
            return deserialize_and_load(
                path.read_bytes(), inputs, jax.tree.structure(0), self._client
            )
        # A program that comes from JAX's own entries is saved without its code. A new name misses.
        renamed: Any = partial(self._function)
        renamed.__name__ = f"program_{secrets.token_hex(8)}"
        program = _jit(renamed).lower(model, crop, setting).compile()
        with suppress(OSError):
            write_atomically(path, serialize(program)[0])
        return program


def _jit(function: Callable[..., Array]) -> Any:
    return jax.jit(function, static_argnums=2, compiler_options=CPU_OPTIONS)


def _circumstances() -> list[object]:
    """All else that decides a program. Machines that share a home may differ in their CPUs."""
    here = Path(__file__).parent
    folders = (
        here,
        here.parent / "cascade",
        here.parent / "features",
        Path(compress.__file__).parent,
    )
    sources = [(p, p.stat().st_mtime_ns) for f in folders for p in sorted(f.glob("*.py"))]
    settings = jax.config.jax_enable_x64, os.environ.get("XLA_FLAGS")  # type: ignore[attr-defined]
    return [sources, settings, jax.__version__, platform.node()]
