"""What a model or a gallery is, in plain values."""

from pathlib import Path
from typing import Any

import numpy as np

from compress import PcaTable, SparseTable
from esrjax.cascade.model import Model
from esrjax.errors import InputError
from esrjax.faces.basis_images import basis_images
from esrjax.faces.gallery import Gallery
from esrjax.faces.store import MAGIC
from esrjax.files import PathLike
from esrjax.model_file import TABLE_KINDS, load, to_bytes

Subject = Model | Gallery


def opened(path: PathLike) -> Subject:
    """Whatever is at `path`."""
    if Path(path).is_file():
        with Path(path).open("rb") as file:
            if file.read(len(MAGIC)) == MAGIC:
                return Gallery(path)
    return load(path)


def info(subject: Subject | PathLike) -> dict[str, Any]:
    """A model's structure, origin and terms, or a gallery's people. Ready for JSON."""
    if not isinstance(subject, Subject):
        subject = opened(subject)
    if isinstance(subject, Gallery):
        people = subject.people()
        return {"faces": sum(people.values()), "people": people}
    return _describe_model(subject)


def picture(subject: Subject) -> np.ndarray:
    if isinstance(subject, Gallery):
        return basis_images(subject)
    raise InputError("there is nothing to draw of a model.")


def _describe_model(model: Model) -> dict[str, Any]:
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
