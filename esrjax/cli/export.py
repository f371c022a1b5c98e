from pathlib import Path
from typing import Annotated, Literal

import typer

import esrjax
from esrjax._base.files import check_output, shown_size
from esrjax.cli.common import Force, ModelArgument, open_model, say


def export(
    model: ModelArgument = None,
    *,
    out: Annotated[Path, typer.Option(help="The file to write, or for `web` the folder.")],
    format: Literal["onnx", "stablehlo", "web"] = "onnx",
    runtime: Annotated[
        Path | None, typer.Option(help="web: onnxruntime-web's folder. Default: npm fetches it.")
    ] = None,
    force: Force = False,
) -> None:
    """Convert a model for another runtime, and check it against JAX."""
    loaded = open_model(model)
    if format != "web":
        check_output(out, force=force, inputs=[model] if model else [])
    written = esrjax.export_model(loaded, out, format, runtime=runtime, force=force)
    say(f"Wrote {out} ({shown_size(sum(path.stat().st_size for path in written))}).")
    if format == "web":
        say(f"Serve it with: python -m http.server --bind 127.0.0.1 --directory {out}")
    if loaded.origin.terms:
        say(loaded.origin.terms)
