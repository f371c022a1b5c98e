"""ONNX, for ONNX Runtime on phones and the web."""

import json

import jax
import jax2onnx
import onnx
import onnx_ir
import onnxruntime
from jaxtyping import Array
from onnx_ir.passes import common as passes

from esrjax.cascade.model import Model
from esrjax.export.contract import check_against_jax, crop_spec, metadata, points_and_confidence

_OPSET = 21
_INPUTS, _OUTPUTS = ["crop"], ["points", "confidence"]


def to_onnx(model: Model) -> bytes:
    """A checked graph of standard operators, whose leaves are as compressed as the model's."""
    on_host = jax.device_get(model)

    def unrolled(crop: Array) -> tuple[Array, Array]:
        # This turns `scan` into straight code. ONNX's Loop would copy each stage's table out.
        with jax.disable_jit(), jax.numpy_rank_promotion("allow"):
            return points_and_confidence(on_host, crop)

    graph = jax2onnx.to_onnx(
        unrolled,
        [crop_spec(model)],
        model_name="esrjax",
        opset=_OPSET,
        input_names=_INPUTS,
        output_names=_OUTPUTS,
        return_mode="ir",
    )
    proto = _compact(graph)
    described = {
        name: v if isinstance(v, str) else json.dumps(v) for name, v in metadata(model).items()
    }
    onnx.helper.set_model_props(proto, described)
    onnx.checker.check_model(proto)
    content = proto.SerializeToString()
    runner = session(content)
    check_against_jax(model, lambda crop: runner.run(None, {"crop": crop}))
    return content


def session(content: bytes) -> onnxruntime.InferenceSession:
    """A session on one thread, which suits a graph of small operators."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _compact(graph: onnx_ir.Model) -> onnx.ModelProto:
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
    names = {name: name for name in ("", *_INPUTS, *_OUTPUTS)}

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
