from pathlib import Path
from typing import Annotated

import typer

import esrjax
from esrjax.cli.common import Force, show, start_jax


def demo(
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("esrjax-demo"),
    force: Force = False,
) -> None:
    """Align a portrait with the bundled model, draw it, and compress the model."""
    start_jax()
    show(esrjax.demo(out, force=force))
