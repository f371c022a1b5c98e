"""StableHLO, serialised by `jax.export`."""

import json

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array

from esrjax.cascade.model import Model
from esrjax.export.contract import check_against_jax, crop_spec, metadata, points_and_confidence


def to_stablehlo(model: Model) -> bytes:
    """A checked program for CPU, CUDA and TPU, which `jax.export.deserialize` reads."""
    on_host, description = jax.device_get(model), json.dumps(metadata(model))

    def landmarks(crop: Array) -> tuple[Array, Array]:
        points, confidence = points_and_confidence(on_host, crop)
        # The container has no place for metadata, so the terms ride on an operation.
        with set_xla_metadata(esrjax=description):
            return points, jax.lax.abs(confidence)

    exporter = jax.export.export(jax.jit(landmarks), platforms=("cpu", "cuda", "tpu"))
    content = exporter(crop_spec(model)).serialize()
    check_against_jax(model, jax.jit(jax.export.deserialize(content).call))
    return bytes(content)
