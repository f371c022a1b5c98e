"""The model file: safetensors, with a versioned JSON header. `docs/formats.md` describes it."""

import json
import zlib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, get_args

import jax
import numpy as np
import safetensors
import safetensors.numpy

from compress import DenseTable, PcaTable, Quantised, SparseTable, Table, words_needed
from esrjax._base.errors import InputError, blaming
from esrjax._base.files import PathLike, write_atomically
from esrjax._base.forking import in_forked_child
from esrjax.cascade.confidence import ConfidenceHead
from esrjax.cascade.ferns import Ferns
from esrjax.cascade.linear import Linear
from esrjax.cascade.model import Model
from esrjax.cascade.origin import Origin
from esrjax.cascade.stage import Stage
from esrjax.features.channels import Channels
from esrjax.features.probes import Probes
from esrjax.geometry.framing import BoxSource, Framing

VERSION = 2
TABLE_KINDS = {DenseTable: "dense", PcaTable: "pca", SparseTable: "sparse"}
_PARTS = {Model, Stage, Probes, Ferns, Linear, ConfidenceHead, Quantised, Framing, Channels}
_PARTS |= TABLE_KINDS.keys()
_HEADER_KEY = "esrjax"


def to_bytes(model: Model) -> bytes:
    """The content of a model's file."""
    _refuse_foreign_parts(model)
    tensors = {
        jax.tree_util.keystr(path, simple=True, separator="."): np.ascontiguousarray(array)
        for path, array in jax.tree.leaves_with_path(model)
    }
    del tensors["origin_bytes"]
    table = model.stages.leaves
    header = {
        "version": VERSION,
        "framing": asdict(model.framing),
        "blurs": model.channels.blurs,
        "default_starts": model.default_starts,
        "leaves": TABLE_KINDS[type(table)],
        "bits": table.codes.bits if isinstance(table, PcaTable) else None,
        "origin": asdict(model.origin),
    }
    with blaming("this model could not be loaded again"):
        _assemble(header, _Tensors(tensors))
    header["checksum"] = _checksum(header, tensors)
    return safetensors.numpy.save(tensors, {_HEADER_KEY: json.dumps(header, separators=(",", ":"))})


def _refuse_foreign_parts(part: Any) -> None:
    """A file holds no code, so a subclass would come back as its base class."""
    if type(part) not in _PARTS:
        raise InputError(
            f"a model with a {type(part).__name__} cannot be saved: a file holds only arrays and "
            "settings, and could not restore that class. Keep jax.tree.leaves(model) yourself."
        )
    for field in fields(part):
        value = getattr(part, field.name)
        if not isinstance(value, int | float | str | np.generic | np.ndarray | jax.Array | None):
            _refuse_foreign_parts(value)


def _checksum(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    """The CRC-32 of the header's other fields, then of the arrays by name."""
    others = {name: value for name, value in header.items() if name != "checksum"}
    crc = zlib.crc32(json.dumps(others, sort_keys=True).encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].data, crc)
    return f"{crc:08x}"


def _verify(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    has_one = header["version"] > 1 or "checksum" in header
    if has_one and header["checksum"] != _checksum(header, arrays):
        raise InputError("the model file is damaged: its checksum does not match. Copy it again.")


def save(model: Model, path: PathLike) -> None:
    """Write a model. A file that is already there is replaced, in one step."""
    write_atomically(path, to_bytes(model))


def load(path: PathLike) -> Model:
    """Read a model, or refuse the file with the reason."""
    with blaming(path):
        if not Path(path).is_file():
            raise InputError("there is no such model file.")
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = _header(file.metadata())
                tensors = _Tensors({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
            model = _assemble(header, tensors)
            _verify(header, tensors.arrays)
            return model if in_forked_child() else jax.device_put(model)
        except safetensors.SafetensorError as error:
            raise InputError(_why_unreadable(Path(path), error)) from None
        except (AttributeError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"the model's header is damaged ({error!r}).") from None


def _why_unreadable(path: Path, error: Exception) -> str:
    with path.open("rb") as file:
        start = file.read(64)
    if _HEADER_KEY.encode() in start:
        return f"the model file is truncated or damaged ({error}). Copy it again."
    return "this is not an esrjax model file. Models of other libraries must be trained anew."


def _header(metadata: dict[str, str] | None) -> dict[str, Any]:
    if _HEADER_KEY not in (metadata or {}):
        raise InputError("this is a safetensors file, but not an esrjax model.")
    header = json.loads((metadata or {})[_HEADER_KEY])
    if _number(header, "version", 1, 10**9) > VERSION:
        raise InputError(
            f"this model has format version {header['version']}, which is newer than this "
            f"release reads ({VERSION}). Upgrade esrjax."
        )
    return header


def _number(entries: dict[str, Any], name: str, low: int, high: int, *, whole: bool = True) -> Any:
    value = entries[name]
    if type(value) not in ((int,) if whole else (int, float)) or not low <= value <= high:
        raise InputError(f"the header's {name} is {value!r}, outside {low} to {high}.")
    return value


class _Tensors:
    """Hands out a file's arrays, checking that sizes of one name agree and indices are in range.

    Prediction gathers without bounds checks, so it relies on this.
    """

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays, self.unread = arrays, dict(arrays)
        self.sizes = {"2": 2}

    def take(self, name: str, dtype: str, axes: str, *, below: int | None = None) -> Any:
        if name not in self.unread:
            raise InputError(f"the array {name} is missing.")
        array, names = self.unread.pop(name), axes.split()
        expected = tuple(self.sizes.setdefault(axis, n) for axis, n in zip(names, array.shape))
        if array.dtype != dtype or (array.ndim, array.shape) != (len(names), expected):
            raise InputError(
                f"the model is inconsistent: {name} is {array.dtype} of shape {array.shape}, "
                f"but should be {dtype} of ({', '.join(names)}) = {expected}."
            )
        if not array.size or (array.dtype.kind == "f" and not np.isfinite(array).all()):
            raise InputError(f"{name} is empty or holds a value that is not finite.")
        if below is not None and array.max() >= below:
            raise InputError(f"{name} holds the index {array.max()}, out of range for {below}.")
        return array


def _assemble(header: dict[str, Any], tensors: _Tensors) -> Model:
    take, sizes = tensors.take, tensors.sizes
    channels = Channels(_number(header, "blurs", 0, 6))
    mean_shape = take("mean_shape", "float32", "landmarks 2")
    starts = take("starts", "float32", "starts landmarks 2")
    probes = Probes(
        take("stages.probes.landmark", "uint16", "stages probes", below=len(mean_shape)),
        take("stages.probes.offset", "float16", "stages 2 probes"),
        take("stages.probes.channel", "uint8", "stages probes", below=channels.count),
    )
    ferns = Ferns(
        take("stages.ferns.pairs", "uint16", "stages 2 depth ferns", below=sizes["probes"]),
        take("stages.ferns.threshold", "float16", "stages depth ferns"),
    )
    sizes["leaves"] = 2 ** sizes["depth"]
    sizes["coordinates"] = mean_shape.size
    sizes["features"] = sizes["probes"] + mean_shape.size
    sizes["clues"] = sizes["features"] + sizes["stages"]
    linear = None
    if "stages.linear.codes" in tensors.unread:
        linear = Linear(
            take("stages.linear.codes", "int8", "stages linear_rank features"),
            take("stages.linear.scale", "float32", "stages linear_rank"),
            take("stages.linear.bias", "float32", "stages linear_rank"),
            take("stages.linear.basis", "float16", "stages linear_rank coordinates"),
        )
    model = Model(
        mean_shape=mean_shape,
        starts=starts,
        stages=Stage(probes, ferns, _table(header, tensors), linear),
        confidence=ConfidenceHead(
            take("confidence.weights", "float32", "2 clues"),
            DenseTable(take("confidence.leaves.values", "float32", "ferns leaves 2")),
            take("confidence.bias", "float32", "2"),
        ),
        origin_bytes=Origin(**header["origin"]).to_bytes(),  # type: ignore[arg-type]
        framing=_framing(header["framing"]),
        channels=channels,
        default_starts=_number(header, "default_starts", 1, len(starts)),
    )
    if tensors.unread:
        raise InputError(f"the model has arrays that are not expected: {sorted(tensors.unread)}.")
    return model


def _table(header: dict[str, Any], tensors: _Tensors) -> Table:
    def take(name: str, dtype: str, axes: str, below: int | None = None) -> Any:
        return tensors.take(f"stages.leaves.{name}", dtype, f"stages {axes}", below=below)

    match header["leaves"]:
        case "dense":
            return DenseTable(take("values", "float32", "ferns leaves coordinates"))
        case "pca":
            basis = take("basis", "float16", "rank coordinates")
            bits, rank = _number(header, "bits", 2, 16), tensors.sizes["rank"]
            tensors.sizes["words"] = words_needed(rank, bits)
            words = take("codes.words", "uint32", "ferns leaves words")
            return PcaTable(
                Quantised(words, take("codes.scale", "float32", "ferns"), bits, rank), basis
            )
        case "sparse":
            dictionary = take("dictionary", "float16", "atoms coordinates")
            return SparseTable(
                take("atoms", "uint16", "ferns leaves sparsity", below=tensors.sizes["atoms"]),
                take("codes", "int8", "ferns leaves sparsity"),
                take("scale", "float32", "ferns"),
                dictionary,
            )
    raise InputError(f"the header names an unknown kind of leaves, {header['leaves']!r}.")


def _framing(entries: dict[str, Any]) -> Framing:
    height, width = (_number(entries, side, 16, 4096) for side in ("height", "width"))
    if height % 2 or width % 2 or entries["boxes"] not in get_args(BoxSource):
        raise InputError(f"the header's framing is not valid: {entries}.")
    box_pixels = _number(entries, "box_pixels", 1, 4096, whole=False)
    return Framing(height, width, float(box_pixels), entries["boxes"])
