import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

import esrjax
from esrjax._base.files import check_output, shown_size
from esrjax.cli.common import Force, ModelArgument, open_model, say, shown


def export(
    model: ModelArgument = None,
    *,
    out: Annotated[Path, typer.Option(help="For `c` and `web` a folder, and otherwise a file.")],
    format: Literal["c", "web", "onnx", "stablehlo"] = "onnx",
    name: Annotated[str, typer.Option(help="c: what files and symbols begin with.")] = "landmarks",
    uncertainty: Annotated[
        bool, typer.Option("--uncertainty", help="stablehlo: give that as a third result.")
    ] = False,
    force: Force = False,
) -> None:
    """Convert a model for a phone, a browser or another runtime, and check it against JAX."""
    from esrjax.export.contract import terms_of

    loaded = open_model(model)
    if format not in ("c", "web"):
        check_output(out, force=force, inputs=[model] if model else [])
    written = esrjax.export_model(
        loaded, out, format, name=name, uncertainty=uncertainty, force=force
    )
    size = shown_size(sum(path.stat().st_size for path in written))
    say(f"Wrote {', '.join(path.name for path in written)} in {written[0].parent} ({size}).")
    folder = shlex.quote(str(out))
    if format == "c":
        say(f"Try it with: cd {folder} && cc -O3 -march=native example.c {name}.c -lm -o example")
    if format == "web":
        say(f"Serve it with: python -m http.server --bind 127.0.0.1 --directory {folder}")
    if terms := terms_of(loaded):
        say(shown(terms))
