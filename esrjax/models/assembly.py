"""Making a model of a file's header and arrays, with every type, shape and index checked."""

from dataclasses import fields
from typing import Any, get_args

import numpy as np

from compress import DenseTable, PcaTable, Quantised, SparseTable, Table, words_needed
from esrjax._base.errors import InputError
from esrjax.cascade.confidence import ConfidenceHead
from esrjax.cascade.ferns import Ferns
from esrjax.cascade.linear import Linear
from esrjax.cascade.model import Model
from esrjax.cascade.origin import Origin
from esrjax.cascade.stage import Stage
from esrjax.cascade.uncertainty import UncertaintyHead
from esrjax.detector.model import Detector, Search
from esrjax.detector.network import OUTPUTS, Layer
from esrjax.features.cells import COLOUR_CHANNELS, GREY_CHANNELS
from esrjax.features.channels import Channels, Pixels
from esrjax.features.gradients import Gradients
from esrjax.features.probes import Probes
from esrjax.geometry.framing import BoxSource, Framing
from esrjax.geometry.schemes import Scheme


def header_number(
    entries: dict[str, Any], name: str, low: float, high: float, *, whole: bool = True
) -> Any:
    value = entries[name]
    if type(value) not in ((int,) if whole else (int, float)) or not low <= value <= high:
        raise InputError(f"the header's {name} is {value!r}, outside {low} to {high}.")
    return value


class _Tensors:
    """Hands out a file's arrays, checking that sizes of one name agree and indices are in range.

    Prediction gathers without bounds checks, so it relies on this.
    """

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.unread = dict(arrays)
        self.sizes = {"2": 2, "3": 3}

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


def assemble(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    tensors = _Tensors(arrays)
    take, sizes = tensors.take, tensors.sizes
    channels, planes = _channels(header["gradients"])
    mean_shape = take("mean_shape", "float32", "landmarks 2")
    starts = take("starts", "float32", "starts landmarks 2")

    def readers(owner: str, axis: str) -> tuple[Probes, Ferns]:
        probes = Probes(
            take(f"{owner}.probes.landmark", "uint16", f"{axis} probes", below=len(mean_shape)),
            take(f"{owner}.probes.offset", "float16", f"{axis} 2 probes"),
            take(f"{owner}.probes.channel", "uint8", f"{axis} probes", below=planes),
        )
        return probes, Ferns(
            take(f"{owner}.ferns.pairs", "uint16", f"{axis} 2 depth ferns", below=sizes["probes"]),
            take(f"{owner}.ferns.threshold", "float16", f"{axis} depth ferns"),
        )

    probes, ferns = readers("stages", "stages")
    usual_steps = take("confidence.usual_steps", "float32", "judged_stages")
    sizes["leaves"] = 2 ** sizes["depth"]
    sizes["coordinates"] = mean_shape.size
    sizes["features"] = sizes["probes"] + mean_shape.size
    sizes["inputs"] = sizes["features"] + len(usual_steps)
    linear = uncertainty = None
    if "stages.linear.codes" in arrays:
        linear = _linear("stages.linear", "stages linear_rank", "coordinates", tensors)
    if "uncertainty.bias" in arrays:
        uncertainty = UncertaintyHead(
            _linear("uncertainty.units", "units", "landmarks", tensors),
            take("uncertainty.own", "float32", "3"),
            take("uncertainty.shared", "float32", "3"),
            take("uncertainty.bias", "float32", "landmarks"),
            take("uncertainty.usual", "float32", "landmarks"),
        )
    model = Model(
        mean_shape=mean_shape,
        starts=starts,
        stages=Stage(probes, ferns, _table(header, tensors), linear),
        confidence=ConfidenceHead(
            take("confidence.weights", "float32", "2 inputs"),
            DenseTable(take("confidence.leaves.values", "float32", "ferns leaves 2")),
            take("confidence.bias", "float32", "2"),
            *readers("confidence", ""),
            usual_steps,
            take("confidence.ceilings", "float32", "judged_stages"),
        ),
        framing=_framing(header["framing"]),
        channels=channels,
        default_starts=header_number(header, "default_starts", 1, len(starts)),
        detector=header["detector"] and _detector(header["detector"], tensors),
        scheme=_scheme(header["scheme"], len(mean_shape)),
        origin=Origin(**header["origin"]),
        uncertainty=uncertainty,
    )
    if tensors.unread:
        raise InputError(f"the model has arrays that are not expected: {sorted(tensors.unread)}.")
    return model


def _linear(name: str, rows: str, outputs: str, tensors: _Tensors) -> Linear:
    def take(part: str, dtype: str = "float32", columns: str = "") -> Any:
        return tensors.take(f"{name}.{part}", dtype, f"{rows} {columns}")

    is_tuned = tensors.unread[f"{name}.codes"].dtype == np.float32
    return Linear(
        take("codes", "float32" if is_tuned else "int8", "features"),
        take("scale"),
        take("bias"),
        take("basis", "float16", outputs),
        take("floor") if f"{name}.floor" in tensors.unread else None,
    )


def _channels(gradients: dict[str, Any] | None) -> tuple[Channels, int]:
    """The feature extractor, and the number of its planes."""
    if gradients is None:
        return Pixels(), 1
    channels = Gradients(header_number(gradients, "blurs", 1, 6), bool(gradients["grey"]))
    return channels, channels.blurs * channels.planes_per_blur


def _detector(entries: dict[str, Any], tensors: _Tensors) -> Detector:
    count = sum(name.startswith("detector.network.") for name in tensors.unread) // 3
    layers, sizes, colour = [], tensors.sizes, bool(entries["search"]["colour"])
    channels = COLOUR_CHANNELS if colour else GREY_CHANNELS
    for index in range(max(count, 3)):
        is_head, name = index == count - 1, f"detector.network.{index}"
        outputs = "guesses" if is_head else "width" if index else "first_width"
        sizes |= {"guesses": OUTPUTS, "taps": channels * (1 if is_head else 9)}
        codes = tensors.take(f"{name}.codes", "int8", f"taps {outputs}")
        rest = (tensors.take(f"{name}.{part}", "float32", outputs) for part in ("scale", "bias"))
        layers.append(Layer(codes, *rest))
        channels = sizes[outputs]
    limits = {"span": (8, 256), "width": (0.01, 100), "height": (0.01, 100)}
    search = {
        name: header_number(entries["search"], name, *limits.get(name, (1, 1e7)), whole=False)
        for name in (field.name for field in fields(Search) if field.type is float)
    }
    placement = tensors.take("detector.placement", "float32", "2 3")
    return Detector(
        tuple(layers), placement, Search(**search, colour=colour), "" + entries["terms"]
    )


def _scheme(entries: dict[str, Any], landmarks: int) -> Scheme:
    names, mirror, numbers = (tuple(entries[part]) for part in ("names", "mirror", "numbers"))
    is_face = bool(entries["is_face"])
    if not (
        {len(names), len(mirror), len(numbers)} <= {0, landmarks}
        and all(isinstance(name, str) for name in names)
        and all(type(index) is int and index >= 0 for index in mirror + numbers)
        and max(mirror, default=0) < landmarks
        and (not is_face or (max(numbers) < 68 if numbers else landmarks == 68))
    ):
        raise InputError(f"the header's scheme does not fit {landmarks} landmarks.")
    return Scheme(names, mirror, is_face, numbers)


def _table(header: dict[str, Any], tensors: _Tensors) -> Table:
    def take(name: str, dtype: str, axes: str, below: int | None = None) -> Any:
        return tensors.take(f"stages.leaves.{name}", dtype, f"stages {axes}", below=below)

    match header["leaves"]:
        case "dense":
            return DenseTable(take("values", "float32", "ferns leaves coordinates"))
        case "pca":
            basis = take("basis", "float16", "rank coordinates")
            bits, rank = header_number(header, "bits", 2, 16), tensors.sizes["rank"]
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
    height, width = (header_number(entries, side, 16, 4096) for side in ("height", "width"))
    if height % 2 or width % 2 or entries["boxes"] not in get_args(BoxSource):
        raise InputError(f"the header's framing is not valid: {entries}.")
    box_pixels = header_number(entries, "box_pixels", 1, 4096, whole=False)
    upright, handed = bool(entries["upright"]), bool(entries["handed"])
    return Framing(height, width, float(box_pixels), entries["boxes"], upright, handed)
