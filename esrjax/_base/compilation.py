"""Running a function over many crops: the one place where a CPU and an accelerator differ."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from esrjax._base.threads import cores, ordered_map

AXIS = "images"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()

# One crop's loops take microseconds: less than it takes to wake a thread or to call a library.
CPU_OPTIONS = {
    # The first of these passes would drop optimisation barriers before XLA fuses.
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
    "xla_cpu_experimental_ynn_fusion_type": "",
    # Reused buffers chain the loops, which keeps the runtime from handing some to other threads.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_enable_fast_min_max": True,
}
_CHUNK_BYTES_ON_CPU = 2**19
_CHUNK_BYTES_ON_ACCELERATOR = 2**22
_FEWEST_CROPS = 32
_MOST_CROPS = 1024  # At once, on one device.


@cache
def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@cache
def mesh_of(devices: tuple[jax.Device, ...]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,))


def on_each_device(function: Callable[..., Any], mesh: Mesh, inputs: Any, outputs: Any) -> Any:
    """`jax.shard_map`, where each of the `inputs` and `outputs` is `SPLIT` or `WHOLE`."""
    return jax.shard_map(function, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)


def compile_for_crops(function: Callable[..., Any], **jit_options: Any) -> Any:
    """`jax.jit`, for a function that works through crops one at a time.

    JAX takes compiler options on an outermost `jit` only, so the pure functions go without.
    """
    return jax.jit(function, compiler_options=CPU_OPTIONS if on_cpu() else None, **jit_options)


def map_crops(function: Callable[..., Any], *arrays: Any) -> Any:
    """Map over a leading axis: one by one on a CPU, to stay in cache, and in batches elsewhere."""
    batch_size = None if on_cpu() else _MOST_CROPS
    return jax.lax.map(lambda items: function(*items), arrays, batch_size=batch_size)


def over_crops(function: Callable[..., Any], **jit_options: Any) -> Any:
    """Compile `function(shared, crop, *rest)` for `in_chunks`, on all of this process's devices."""

    def on_chunk(shared: Any, crops: Array, real: Array, *rest: Any) -> Any:
        def one(crop: Array) -> Any:
            return function(shared, crop, *rest)

        def unless_filler(crop: Array, is_real: Array) -> Any:
            return jax.lax.cond(is_real, compiled, lambda _: blank, crop)

        compiled = jax.jit(one)  # So that it is traced once.
        blank = jax.tree.map(jnp.zeros_like, compiled.eval_shape(crops[0]))
        run, mesh = partial(map_crops, unless_filler), mesh_of(tuple(jax.local_devices()))
        return (run if mesh.size == 1 else on_each_device(run, mesh, SPLIT, SPLIT))(crops, real)

    return compile_for_crops(on_chunk, **jit_options)


def in_chunks(
    function: Callable[[np.ndarray, np.ndarray], Any],
    crops_of: Callable[[range], Sequence[np.ndarray] | np.ndarray],
    shape: tuple[int, int, int],
) -> Any:
    """Run a function from `over_crops` on crops of a joint `shape`, and join its results.

    Cores and devices get equal shares. Chunks are filled up to one size, which compiles once.
    """
    count, height, width = shape
    chunk_bytes = _CHUNK_BYTES_ON_CPU if on_cpu() else _CHUNK_BYTES_ON_ACCELERATOR
    devices = jax.local_device_count()
    each = np.clip(chunk_bytes // (height * width), 1, _MOST_CROPS)
    # A CPU skips the filler. An accelerator does not, so there a chunk must be worth its call.
    threads = min(cores(), math.ceil(count / (1 if on_cpu() else _FEWEST_CROPS)))
    chunks = min(count, threads * math.ceil(count / (threads * devices * each)))
    dealt = np.arange(devices * each).reshape(devices, each).T.ravel()  # To each device in turn.

    def run(index: int) -> Any:
        crops = crops_of(range(index * count // chunks, (index + 1) * count // chunks))
        pixels, real = np.zeros((len(dealt), height, width), np.uint8), np.zeros(len(dealt), bool)
        places = dealt[: len(crops)]
        pixels[places], real[places] = crops, True
        return jax.tree.map(lambda result: np.asarray(result)[places], function(pixels, real))

    return jax.tree.map(lambda *parts: np.concatenate(parts), *ordered_map(run, range(chunks)))
