"""ONNX, for ONNX Runtime."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax2onnx
import onnx
import onnx_ir
import onnxruntime
from jaxtyping import Array
from onnx_ir.passes import common as passes

from esrjax.cascade.model import Model
from esrjax.export import contract

_OPSET = 21


def graphs(model: Model) -> list[bytes]:
    """Checked graphs of the cascade, as compressed as the model is, and of any detector."""
    on_host, outputs = jax.device_get(model), ["points", "confidence"]
    names = ["crop", *outputs, *["uncertainty"] * bool(model.uncertainty)]
    cascade = _graph(
        partial(contract.results, on_host),
        contract.crop_spec(model),
        names,
        contract.metadata(model),
    )
    contract.check_against_jax(model, _runner(cascade, "crop"))
    if not (detector := on_host.detector):
        return [cascade]
    finder = _graph(
        partial(contract.detections, detector),
        contract.tile_spec(detector),
        ["tile", "scores", "frames"],
        contract.detector_metadata(model),
    )
    contract.check_detector(detector, _runner(finder, "tile"))
    return [cascade, finder]


def _graph(
    function: Callable[..., Any], spec: Any, names: list[str], metadata: dict[str, Any]
) -> bytes:
    """Of standard operators. The first of the `names` is the input's."""

    def unrolled(pixels: Array) -> Any:
        # This turns `scan` into straight code. ONNX's Loop would copy each stage's table out.
        with jax.disable_jit(), jax.numpy_rank_promotion("allow"):
            return function(pixels)

    graph = jax2onnx.to_onnx(
        unrolled,
        [spec],
        model_name="esrjax",
        opset=_OPSET,
        input_names=names[:1],
        output_names=names[1:],
        return_mode="ir",
    )
    proto = _compact(graph, names)
    described = {name: v if isinstance(v, str) else json.dumps(v) for name, v in metadata.items()}
    onnx.helper.set_model_props(proto, described)
    onnx.checker.check_model(proto)
    return proto.SerializeToString()


def _runner(content: bytes, name: str) -> Callable[..., Any]:
    runner = session(content)
    return lambda pixels: runner.run(None, {name: pixels})


def session(content: bytes) -> onnxruntime.InferenceSession:
    """A session on one thread, which suits a graph of small operators."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _compact(graph: onnx_ir.Model, kept: list[str]) -> onnx.ModelProto:
    """Drop repeats, long names and inferred shapes, which would outweigh a small model's arrays."""
    for step in (
        passes.IdentityEliminationPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(size_limit=2**20),
        passes.CommonSubexpressionEliminationPass(),
        passes.RemoveUnusedNodesPass(),
    ):
        step(graph)
    proto = onnx_ir.to_proto(graph)
    names = {name: name for name in ("", *kept)}

    def short(name: str) -> str:
        return names.setdefault(name, f"v{len(names):x}")

    proto.graph.ClearField("value_info")
    for tensor in proto.graph.initializer:
        tensor.name = short(tensor.name)
    for node in proto.graph.node:
        node.input[:], node.output[:] = list(map(short, node.input)), list(map(short, node.output))
        for field in ("name", "doc_string", "metadata_props"):
            node.ClearField(field)
    return proto
