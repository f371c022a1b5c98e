"""Running a function over many crops: the one place where a CPU and an accelerator differ."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from esrjax._base.threads import cores, ordered_map
from esrjax._base.xla import Purpose, options_for, synchronous_cpu

AXIS = "images"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()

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


def compile_for(purpose: Purpose, function: Callable[..., Any], **jit_options: Any) -> Any:
    """`jax.jit`, tuned to work through crops one at a time or on all samples at once.

    JAX takes compiler options on an outermost `jit` only, so the pure functions go without.
    """
    options = options_for(purpose, jax.default_backend())
    return jax.jit(function, compiler_options=options, **jit_options)


def compile_for_one_crop(function: Callable[..., Any], **jit_options: Any) -> Any:
    """`jax.jit`, for `function(shared, pixels, *rest)` where `shared` comes from `near_at_hand`.

    It runs as a loop of one turn: XLA keeps a loop's body in the calling thread, but hands parts of
    a plain program to others, which adds a third to its time.
    """

    @wraps(function)
    def as_loop(shared: Any, pixels: Array, *rest: Any) -> Any:
        def turn(number: Array, _: Any) -> Any:
            return compiled(jax.lax.optimization_barrier((pixels, number))[0])

        compiled = jax.jit(lambda pixels: function(shared, pixels, *rest))  # To be traced once.
        blank = jax.tree.map(jnp.zeros_like, compiled.eval_shape(pixels))
        # Without the barriers, XLA would see through the loop and drop it.
        return jax.lax.fori_loop(0, jax.lax.optimization_barrier(jnp.int32(1)), turn, blank)

    return jax.jit(as_loop, compiler_options=options_for("crops"), **jit_options)


def near_at_hand(tree: Any) -> Any:
    """A copy whose programs run on the CPU, in the calling thread.

    Handing one crop to JAX's own threads can take as long as aligning it, and to a GPU longer.
    """
    return jax.device_put(jax.device_get(tree), synchronous_cpu())


def padded_count(count: int) -> int:
    """The rows to allot to `count` images.

    On an accelerator, padding costs far less than compiling. So there a count is rounded up to one
    of four steps an octave, and a set that has grown a little finds its programs in the cache.
    """
    step = 1 if on_cpu() else 1 << max(count.bit_length() - 3, 0)
    return count + -count % step


def map_crops(function: Callable[..., Any], *arrays: Any) -> Any:
    """Map over a leading axis: one by one on a CPU, to stay in cache, and in batches elsewhere."""
    if on_cpu():
        return jax.lax.map(lambda items: function(*items), arrays)
    if (count := len(arrays[0])) <= _MOST_CROPS:
        return jax.vmap(function)(*arrays)
    # Equal batches, as a shorter one at the end would be compiled on its own.
    batches = math.ceil(count / _MOST_CROPS)
    rows = np.resize(np.arange(count), (batches, math.ceil(count / batches)))
    results = jax.lax.map(lambda own: jax.vmap(function)(*(a[own] for a in arrays)), rows)
    return jax.tree.map(lambda result: result.reshape(-1, *result.shape[2:])[:count], results)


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

    return compile_for("crops", on_chunk, **jit_options)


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
