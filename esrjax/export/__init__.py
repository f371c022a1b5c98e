"""Models for other runtimes, all converted from `predict` and `detect`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from esrjax._base.errors import InputError, check_choice
from esrjax._base.files import PathLike, check_output, prepare_folder, write_together
from esrjax._base.forking import refuse_in_forked_child
from esrjax.cascade.model import Model

# The module that a format needs, and the extra that has it.
_NEEDS = {
    "c": ("jax", ""),
    "web": ("ziglang", "web"),
    "onnx": ("jax2onnx", "export"),
    "stablehlo": ("flatbuffers", "export"),
}


def export_model(
    model: Model,
    path: PathLike,
    format: Literal["c", "web", "onnx", "stablehlo"] = "onnx",
    *,
    name: str = "landmarks",
    uncertainty: bool = False,
    force: bool = False,
) -> list[Path]:
    """Convert a model, check that it gives JAX's points, and write it.

    Args:
        model: A trained model.
        path: For `c` and `web`, a folder. Else a file, beside which a detector gets its own.
        format: What to convert it to.
        name: For `c`, what the files and the symbols begin with.
        uncertainty: For `stablehlo`, whether that is a third result. The others always have it.
        force: Whether to replace files that are there.

    Returns:
        The files written.

    >>> esrjax.export_model(model, "shapes.mlir", "stablehlo")[0].name
    'shapes.mlir'
    """
    path = Path(path)
    refuse_in_forked_child("exporting")
    check_choice("the format", format, _NEEDS)
    module, extra = _NEEDS[format]
    if not find_spec(module):
        raise InputError(f"this needs the extra `{extra}`. In a checkout: pip install '.[{extra}]'")
    if name != "landmarks" and format != "c":
        raise InputError("only the format `c` takes a name.")
    if format in ("c", "web"):
        from esrjax.export import web
        from esrjax.export.c import checking, library

        if path.is_file():
            raise InputError(f"{path} is a file, and this format is written as a folder.")
        sources = library.c_files(model, name)
        paths = prepare_folder(path, sources if format == "c" else web.FILES, force=force)
        checking.check_c(model, sources, name)
        contents = (
            list(map(str.encode, sources.values())) if format == "c" else web.site(model, sources)
        )
    else:
        paths = [path, *[path.with_suffix(f".detector{path.suffix}")] * bool(model.detector)]
        for each in paths:
            check_output(each, force=force)
        if format == "onnx":
            from esrjax.export.onnx import graphs

            contents = graphs(model)
        else:
            from esrjax.export.stablehlo import programs

            contents = programs(model, uncertainty=uncertainty)
    write_together(zip(paths, contents))
    return paths
