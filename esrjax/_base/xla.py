"""All that relies on XLA's option names or on JAX's private calls.

Each is tried before it is used, so a release of JAX that drops one costs speed and nothing else.
"""

from functools import cache
from typing import Any, Literal

import jax

# One crop's loops take microseconds: less than it takes to wake a thread or to call a library.
_FOR_ONE_CROP = {
    # The first of these passes would drop optimisation barriers before XLA fuses.
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
    "xla_cpu_experimental_ynn_fusion_type": "",
    # Reused buffers chain the loops, which keeps the runtime from handing some to other threads.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_enable_fast_min_max": True,
    # Sums may be reordered, without which they are not vectorised. Nothing else is relaxed.
    "xla_cpu_enable_fast_math": True,
    **{f"xla_cpu_fast_math_honor_{it}": True for it in ("nans", "infs", "division", "functions")},
}
# Timing rival kernels takes a GPU's compiler longer than the stages run, and makes runs differ.
_FOR_GPU = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_gpu_exclude_nondeterministic_ops": True,
}

Purpose = Literal["crops", "samples", "samples, once"]
_OPTIONS: dict[Purpose, dict[str, Any]] = {
    "crops": _FOR_ONE_CROP,
    "samples": {},
    "samples, once": {"xla_backend_optimization_level": 1},
}


def _are_known(options: dict[str, Any]) -> bool:
    try:
        jax.jit(lambda: ()).lower().compile(options)
    except jax.errors.JaxRuntimeError:
        return False
    return True


@cache
def options_for(purpose: Purpose, backend: str = "cpu") -> dict[str, Any]:
    """The compiler's options for a kind of program."""
    if _are_known(options := {"cpu": _OPTIONS[purpose], "gpu": _FOR_GPU}.get(backend, {})):
        return options
    return {name: value for name, value in options.items() if _are_known({name: value})}


@cache
def synchronous_cpu() -> Any:
    """A CPU device that runs a program in the thread that calls it.

    JAX's public switch for this is global, so the device belongs to a client of its own.
    """
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(asynchronous=False)
        return client.devices()[0]
    except (ImportError, AttributeError, TypeError):
        return jax.local_devices()[0]
