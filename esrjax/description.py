"""What a model is, in plain values."""

from typing import Any

from compress import PcaTable, SparseTable
from esrjax.cascade.model import Model
from esrjax.files import PathLike
from esrjax.model_file import TABLE_KINDS, load, to_bytes


def info(model: Model | PathLike) -> dict[str, Any]:
    """A model's structure, framing, size, origin and terms, ready for JSON."""
    if not isinstance(model, Model):
        model = load(model)
    stages, depth, ferns = model.stages.ferns.threshold.shape
    table, origin = model.stages.leaves, model.origin
    leaves = TABLE_KINDS[type(table)]
    if isinstance(table, PcaTable):
        leaves += f", rank {table.codes.width}, {table.codes.bits} bits"
    elif isinstance(table, SparseTable):
        leaves += f", {table.atoms.shape[-1]} of {table.dictionary.shape[1]} atoms"
    return {
        "landmarks": model.landmarks,
        "landmark_names": origin.landmark_names,
        "stages": stages,
        "ferns_per_stage": ferns,
        "depth": depth,
        "probes": model.stages.probes.landmark.shape[1],
        "channels": f"gradients at {model.channels.blurs} blurs"
        if model.channels.blurs
        else "grey",
        "leaves": leaves,
        "starts": model.default_starts,
        "crop": f"{model.framing.width} x {model.framing.height}",
        "boxes": model.framing.boxes,
        "bytes": len(to_bytes(model)),
        "history": origin.history,
        "terms": origin.terms,
        "config": origin.config,
    }
