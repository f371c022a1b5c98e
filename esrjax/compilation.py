"""Running a function over many crops: the one place where a CPU and an accelerator differ."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import jax
import numpy as np

from esrjax.parallel import ordered_map

T = TypeVar("T")
AXIS = "images"

# XLA drops optimisation barriers before it fuses, unless this pass is off.
_KEEP_BARRIERS = "cse_barrier_expander"
# One crop's loops take microseconds: less than it takes to wake a second thread.
_ONE_THREAD = "cpu-parallel-task-assigner"
_POLL_SECONDS = 5e-4
_CROPS_ON_CPU = 32
_CROPS_ON_ACCELERATOR = 1024


@cache
def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@cache
def mesh_of(devices: tuple[jax.Device, ...]) -> jax.sharding.Mesh:
    return jax.sharding.Mesh(np.array(devices), (AXIS,))


def compile_for_crops(function: Callable[..., Any], **jit_options: Any) -> Any:
    """`jax.jit`, for a function that works through crops one at a time.

    JAX takes compiler options on an outermost `jit` only, so the pure functions go without.
    """
    options = {
        "xla_disable_hlo_passes": f"{_KEEP_BARRIERS},{_ONE_THREAD}",
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_enable_fast_min_max": True,
    }
    return jax.jit(function, compiler_options=options if on_cpu() else None, **jit_options)


def fetch_promptly(array: Any) -> np.ndarray:
    """`np.asarray`, polling first: waking from sleep takes a fifth as long as aligning a crop.

    Polling holds the interpreter, so it is left out where other threads may want it.
    """
    if hasattr(os, "sched_yield") and threading.active_count() == 1:
        deadline = time.perf_counter() + _POLL_SECONDS
        while not array.is_ready() and time.perf_counter() < deadline:
            os.sched_yield()
    return np.asarray(array)


def map_crops(function: Callable[..., Any], *arrays: Any) -> Any:
    """Map over a leading axis: one by one on a CPU, to stay in cache, and in batches elsewhere."""
    batch_size = None if on_cpu() else _CROPS_ON_ACCELERATOR
    return jax.lax.map(lambda items: function(*items), arrays, batch_size=batch_size)


def in_chunks(function: Callable[[range], T], count: int) -> list[T]:
    """Call `function` on ranges that cover `count` items, on all cores.

    The ranges have at most three lengths, which bounds the number of compilations.
    """
    chunks, start, devices = [], 0, jax.local_device_count()
    for size in (
        (_CROPS_ON_CPU * devices, 1) if on_cpu() else (_CROPS_ON_ACCELERATOR * devices, 32, 1)
    ):
        while count - start >= size:
            chunks.append(range(start, start + size))
            start += size
    return _on_all_cores(function, chunks)


def map_in_chunks(function: Callable[..., Any], shared: Any, *arrays: np.ndarray) -> Any:
    """`function(shared, *arrays)` a chunk of rows at a time, joining the results on the host."""

    def run(start: int) -> Any:
        # Filling the last chunk up spares a compilation.
        rows = np.minimum(np.arange(start, start + size), count - 1)
        return jax.device_get(function(shared, *(array[rows] for array in arrays)))

    count, size = len(arrays[0]), _CROPS_ON_CPU if on_cpu() else _CROPS_ON_ACCELERATOR
    results = _on_all_cores(run, range(0, count, size))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def _on_all_cores(function: Callable[[Any], T], jobs: Sequence[Any]) -> list[T]:
    return list((ordered_map if len(jobs) > 1 else map)(function, jobs))
