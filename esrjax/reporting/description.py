"""What a model, a gallery or a dataset is, in plain values."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from compress import PcaTable, SparseTable
from esrjax._base.errors import InputError
from esrjax._base.files import PathLike, shown_size
from esrjax.cascade.model import Model
from esrjax.data.checks import problems
from esrjax.data.dataset import Dataset
from esrjax.data.formats import load_dataset
from esrjax.data.formats.choice import SUFFIXES
from esrjax.features.gradients import Gradients
from esrjax.models.bundled import path_of
from esrjax.models.file import TABLE_KINDS, load, to_bytes
from esrjax.recognition.gallery import Gallery
from esrjax.recognition.store import MAGIC
from esrjax.reporting.basis_images import basis_images
from esrjax.reporting.drawing import sheet, tile

Subject = Model | Gallery | Dataset
_SAMPLE = 16


def opened(path: PathLike, **reading: Any) -> Subject:
    """Whatever is at `path`. The options for `reading` are those of `load_dataset`."""
    path = path_of(Path(path))
    if Path(path).is_file():
        with Path(path).open("rb") as file:
            if file.read(len(MAGIC)) == MAGIC:
                return Gallery(path)
    if Path(path).is_dir() or Path(path).suffix.lower() in SUFFIXES:
        return load_dataset(path, lenient=True, **reading)
    return load(path)


def info(subject: Subject | PathLike) -> dict[str, Any]:
    """A model's structure and terms, a gallery's people, or a dataset's problems, for JSON.

    Args:
        subject: A model, a gallery or a dataset, or the path of one.

    >>> esrjax.info(esrjax.pretrained())["landmarks"]
    68
    """
    if not isinstance(subject, Subject):
        subject = opened(subject)
    if isinstance(subject, Gallery):
        people = subject.people()
        return {"faces": sum(people.values()), "people": people}
    if isinstance(subject, Dataset):
        return {
            "records": len(subject),
            "images": len(subject.records_by_photo),
            "backgrounds": len(subject.backgrounds),
            "landmarks": subject.landmarks,
            "landmark_names": list(subject.landmark_names),
            "mirror": list(subject.mirror),
            "missing_points": int((~subject.known).sum()),
            "boxes": "none" if subject.boxes is None else "given",
            **problems(subject),
        }
    return _describe_model(subject)


def picture(subject: Subject) -> np.ndarray:
    if isinstance(subject, Gallery):
        return basis_images(subject)
    if isinstance(subject, Model) or not subject.known.any():
        raise InputError("only a gallery or labelled data can be drawn.")
    labelled = np.flatnonzero(subject.known.any(axis=1))
    chosen = labelled[np.unique(np.linspace(0, len(labelled) - 1, _SAMPLE).astype(int))]
    return sheet([tile(subject.images[i], subject.names[i], subject.points[i]) for i in chosen])


def _describe_detector(model: Model) -> dict[str, str]:
    if not (detector := model.detector):
        lent = model.scheme.is_face and model.framing.boxes != "image"
        return {"detector": "none, so the `open` one is used" if lent else "none"}
    search, size = detector.search, sum(array.nbytes for array in jax.tree.leaves(detector))
    parts = [
        f"{shown_size(size)}, for sizes from {search.smallest:.0f} pixels",
        *["in colour"] * search.colour,
        *["of either hand"] * model.framing.handed,
    ]
    return {"detector": ", ".join(parts)}


def _describe_model(model: Model) -> dict[str, Any]:
    table, origin, detector = model.stages.leaves, model.origin, model.detector
    leaves = TABLE_KINDS[type(table)]
    if isinstance(table, PcaTable):
        leaves += f", rank {table.codes.width}, {table.codes.bits} bits"
    elif isinstance(table, SparseTable):
        leaves += f", {table.atoms.shape[-1]} of {table.dictionary.shape[1]} atoms"
    return {
        "landmarks": model.landmarks,
        "landmark_names": list(model.scheme.names),
        "mirror": list(model.scheme.mirror),
        **(
            {"chosen_landmarks": " ".join(map(str, model.scheme.numbers))}
            if model.scheme.numbers
            else {}
        ),
        "uncertainty": model.uncertainty is not None,
        "stages": model.stage_count,
        "ferns_per_stage": model.ferns_per_stage,
        "depth": model.depth,
        "probes": model.probes,
        "channels": f"gradients at {model.channels.blurs} blurs"
        if isinstance(model.channels, Gradients)
        else "grey",
        "leaves": leaves,
        "starts": model.default_starts,
        "crop": f"{model.framing.width} x {model.framing.height}",
        "boxes": model.framing.boxes,
        **_describe_detector(model),
        "bytes": len(to_bytes(model)),
        "history": origin.history,
        **({"failure": origin.failure} if origin.failure else {}),
        "terms": origin.terms,
        **({"detector_terms": detector.terms} if detector and detector.terms else {}),
        "config": origin.config,
    }
