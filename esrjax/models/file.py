"""The model file: safetensors, with a versioned JSON header. `docs/formats.md` describes it."""

import json
import zlib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from compress import DenseTable, PcaTable, Quantised, SparseTable
from esrjax._base.errors import InputError, blaming
from esrjax._base.files import PathLike, write_atomically
from esrjax._base.forking import in_forked_child
from esrjax.cascade.confidence import ConfidenceHead
from esrjax.cascade.ferns import Ferns
from esrjax.cascade.linear import Linear
from esrjax.cascade.model import Model
from esrjax.cascade.origin import Origin
from esrjax.cascade.stage import Stage
from esrjax.cascade.uncertainty import UncertaintyHead
from esrjax.detector.model import Detector, Search
from esrjax.detector.network import Layer
from esrjax.features.channels import Pixels
from esrjax.features.gradients import Gradients
from esrjax.features.probes import Probes
from esrjax.geometry.framing import Framing
from esrjax.geometry.schemes import Scheme
from esrjax.models.assembly import assemble, header_number
from esrjax.models.migrations import from_version_1

VERSION = 2
TABLE_KINDS = {DenseTable: "dense", PcaTable: "pca", SparseTable: "sparse"}
_PARTS = {Model, Stage, Probes, Ferns, Linear, ConfidenceHead, Quantised, Framing}
_PARTS |= {
    Pixels,
    Gradients,
    Scheme,
    Origin,
    Detector,
    Layer,
    Search,
    UncertaintyHead,
    *TABLE_KINDS,
}
_PLAIN = (int, float, str, tuple, list, dict, type(None), np.generic, np.ndarray, jax.Array)
_HEADER_KEY = "esrjax"


def to_bytes(model: Model) -> bytes:
    """The content of a model's file."""
    check_savable(model)
    tensors = {
        jax.tree_util.keystr(path, simple=True, separator="."): np.ascontiguousarray(array)
        for path, array in jax.tree.leaves_with_path(model)
    }
    table, detector = model.stages.leaves, model.detector
    header = {
        "version": VERSION,
        "framing": asdict(model.framing),
        "gradients": asdict(model.channels) if isinstance(model.channels, Gradients) else None,
        "default_starts": model.default_starts,
        "leaves": TABLE_KINDS[type(table)],
        "bits": table.codes.bits if isinstance(table, PcaTable) else None,
        "detector": detector and {"search": asdict(detector.search), "terms": detector.terms},
        "scheme": asdict(model.scheme),
        "origin": asdict(model.origin),
    }
    with blaming("this model could not be loaded again"):
        assemble(header, tensors)
    header["checksum"] = _checksum(header, tensors)
    return safetensors.numpy.save(tensors, {_HEADER_KEY: json.dumps(header, separators=(",", ":"))})


def check_savable(part: Any) -> None:
    """A file holds no code, so it could not restore a class or a function of the user's own."""
    if isinstance(part, tuple):
        for each in part:
            check_savable(each)
    if isinstance(part, _PLAIN):
        return
    if type(part) not in _PARTS:
        raise InputError(
            f"a model with a {type(part).__name__} cannot be saved: a file holds only arrays and "
            "settings, and could not restore it. Keep jax.tree.leaves(model) yourself."
        )
    for field in fields(part):
        check_savable(getattr(part, field.name))


def _checksum(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    """The CRC-32 of the header's other fields, then of the arrays by name."""
    others = {name: value for name, value in header.items() if name != "checksum"}
    crc = zlib.crc32(json.dumps(others, sort_keys=True).encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].data, crc)
    return f"{crc:08x}"


def save(model: Model, path: PathLike) -> None:
    """Write a model.

    Args:
        model: One whose parts are all the library's own.
        path: By custom it ends in `.esr`. A file that is already there is replaced, in one step.

    >>> esrjax.save(esrjax.pretrained(), "faces.esr")
    >>> esrjax.load("faces.esr").landmarks
    68
    """
    write_atomically(path, to_bytes(model))


def load(path: PathLike) -> Model:
    """Read a model of any format version, or refuse the file with the reason.

    Args:
        path: A file that `save` wrote.

    >>> esrjax.save(model, "shapes.esr")
    >>> esrjax.load("shapes.esr").stage_count
    5
    """
    with blaming(path):
        if not Path(path).is_file():
            raise InputError("there is no such model file.")
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = _header(file.metadata())
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if header["version"] == 1 and "checksum" not in header:
                model = assemble(*from_version_1(header, arrays))
            else:
                model = assemble(header, arrays)
                if header["checksum"] != _checksum(header, arrays):
                    raise InputError(
                        "the file is damaged: its checksum does not match. Copy it again."
                    )
        except safetensors.SafetensorError as error:
            raise InputError(_why_unreadable(Path(path), error)) from None
        except (AttributeError, LookupError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"the model's header is damaged ({error!r}).") from None
    return model if in_forked_child() else jax.device_put(model)


def _why_unreadable(path: Path, error: Exception) -> str:
    with path.open("rb") as file:
        start = file.read(64)
    if _HEADER_KEY.encode() in start:
        return f"the model file is truncated or damaged ({error}). Copy it again."
    return (
        "this is not an esrjax model file. If it is packed by gzip, bzip2 or zip, unpack it. If it "
        "is a Git LFS pointer, fetch the real file with `git lfs pull`. A model of dlib or another "
        "library must be trained anew: `esrjax train` reads the XML that it learnt from."
    )


def _header(metadata: dict[str, str] | None) -> dict[str, Any]:
    if _HEADER_KEY not in (metadata or {}):
        raise InputError("this is a safetensors file, but not an esrjax model.")
    header = json.loads((metadata or {})[_HEADER_KEY])
    if header_number(header, "version", 1, 10**9) > VERSION:
        raise InputError(
            f"this model has format version {header['version']}, which is newer than this "
            f"release reads ({VERSION}). Upgrade esrjax."
        )
    return header
