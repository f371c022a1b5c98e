"""Models for other runtimes, all converted from `predict`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from esrjax._base.errors import InputError, check_choice
from esrjax._base.files import PathLike, check_output, write_atomically
from esrjax._base.forking import refuse_in_forked_child
from esrjax.cascade.model import Model

_NEEDS = {"onnx": "jax2onnx", "stablehlo": "flatbuffers", "web": "jax2onnx"}


def export_model(
    model: Model,
    path: PathLike,
    format: Literal["onnx", "stablehlo", "web"] = "onnx",
    *,
    runtime: PathLike | None = None,
    force: bool = False,
) -> list[Path]:
    """Convert a model, check that it gives JAX's points, and write it.

    Args:
        model: A trained model.
        path: The file to write, or for `web` the folder.
        format: The runtime to convert for.
        runtime: For `web`, a copy of onnxruntime-web. By default npm fetches it.
        force: Whether to replace files that are there.

    Returns:
        The files written.

    >>> esrjax.export_model(model, "shapes.mlir", "stablehlo")[0].name
    'shapes.mlir'
    """
    path = Path(path)
    refuse_in_forked_child("exporting")
    check_choice("the format", format, _NEEDS)
    if not find_spec(_NEEDS[format]):
        raise InputError(
            "exporting needs the extra `export`. In a checkout: pip install '.[export]'"
        )
    if format == "web":
        from esrjax.export.web import write_page

        return write_page(model, path, runtime, force=force)
    check_output(path, force=force)
    if format == "onnx":
        from esrjax.export.onnx import to_onnx as convert
    else:
        from esrjax.export.stablehlo import to_stablehlo as convert
    write_atomically(path, convert(model))
    return [path]
