from pathlib import Path
from typing import Annotated

import typer

import esrjax
from esrjax._base.files import check_output
from esrjax.cli.common import (
    Category,
    Curves,
    Force,
    Json,
    Split,
    YUp,
    dataset_files,
    emit,
    show,
    shown,
)


def info(
    path: Annotated[
        Path | None, typer.Argument(help="A model, gallery or dataset. Default: the bundled model.")
    ] = None,
    draw: Annotated[
        Path | None, typer.Option(help="Draw a dataset's sample, or a gallery's bases.")
    ] = None,
    category: Category = None,
    split: Split = None,
    y_up: YUp = False,
    curves: Curves = False,
    json: Json = False,
    force: Force = False,
) -> None:
    """Describe a model or a gallery, or check a dataset."""
    from esrjax.data.images import check_image_suffix, write_image
    from esrjax.reporting.description import opened, picture

    reading = {"category": category, "split": split, "y_up": y_up, "curves": curves}
    subject = opened(path, **reading) if path else esrjax.pretrained()
    if draw:
        check_image_suffix(draw)
        inputs = dataset_files(subject) if isinstance(subject, esrjax.Dataset) else []
        check_output(draw, force=force, inputs=[path, *inputs] if path else [])
        write_image(draw, picture(subject))
    description = esrjax.info(subject)
    if json:
        emit(description)
        return
    for name, value in description.items():
        if isinstance(value, dict):
            value = [f"{item}: {entry}" for item, entry in value.items()]
        if name == "mirror":
            value = " ".join(map(str, value))
        lines = value if isinstance(value, list) else [value]
        if text := f"\n{'':18}".join(map(shown, lines)):
            show(f"{name.replace('_', ' '):18}{text}")
