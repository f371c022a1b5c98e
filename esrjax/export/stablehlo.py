"""StableHLO, serialised by `jax.export`."""

import json
from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array

from esrjax.cascade.model import Model
from esrjax.export import contract


def programs(model: Model, *, uncertainty: bool) -> list[bytes]:
    """Checked programs for CPU, CUDA and TPU: of the cascade, and of any detector."""
    on_host = jax.device_get(model)

    def landmarks(crop: Array) -> tuple[Array, ...]:
        return contract.results(on_host, crop)[: 2 + uncertainty]

    cascade = _program(landmarks, contract.crop_spec(model), contract.metadata(model))
    contract.check_against_jax(model, _runner(cascade))
    if not (detector := on_host.detector):
        return [cascade]
    spec, metadata = contract.tile_spec(detector), contract.detector_metadata(model)
    finder = _program(lambda tile: contract.detections(detector, tile), spec, metadata)
    contract.check_detector(detector, _runner(finder))
    return [cascade, finder]


def _program(function: Callable[..., Any], spec: Any, metadata: dict[str, Any]) -> bytes:
    def described(pixels: Array) -> tuple[Array, ...]:
        first, *others = function(pixels)
        # The container has no place for metadata, so the terms ride on an operation.
        with set_xla_metadata(esrjax=json.dumps(metadata)):
            return jax.lax.max(first, first), *others

    exporter = jax.export.export(jax.jit(described), platforms=("cpu", "cuda", "tpu"))
    return bytes(exporter(spec).serialize())


def _runner(content: bytes) -> Callable[..., Any]:
    return jax.jit(jax.export.deserialize(bytearray(content)).call)
