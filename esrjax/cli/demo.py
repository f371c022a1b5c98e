from pathlib import Path
from typing import Annotated

import typer

import esrjax
from esrjax.cli.common import Force, start_jax


def demo(
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("esrjax-demo"),
    force: Force = False,
) -> None:
    """Train on generated shapes and draw the result."""
    start_jax()
    print(esrjax.demo(out, force=force))
