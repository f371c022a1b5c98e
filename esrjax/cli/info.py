from pathlib import Path
from typing import Annotated

import typer

import esrjax
from esrjax.cli.common import Json, emit


def info(
    path: Annotated[
        Path | None, typer.Argument(help="A model file. Default: the bundled one.")
    ] = None,
    json: Json = False,
) -> None:
    """Describe a model: its structure, origin and terms."""
    description = esrjax.info(path or esrjax.pretrained())
    if json:
        emit(description)
        return
    for name, value in description.items():
        if isinstance(value, dict):
            value = " ".join(f"{setting}={chosen}" for setting, chosen in value.items())
        elif isinstance(value, list):
            value = f"\n{'':18}".join(map(str, value))
        if value != "":
            print(f"{name.replace('_', ' '):18}{value}")
