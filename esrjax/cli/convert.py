from pathlib import Path
from typing import Annotated

import typer

import esrjax
from esrjax.cli.common import (
    Category,
    Curves,
    DataPath,
    Force,
    Format,
    Split,
    YUp,
    dataset_files,
    open_data,
    say,
)


def convert(
    data: DataPath,
    out: Annotated[
        Path, typer.Option(help="A .xml, .json, .tps, .csv or .yaml file, or a folder.")
    ],
    format: Format = None,
    category: Category = None,
    split: Split = None,
    y_up: YUp = False,
    curves: Curves = False,
    out_y_up: Annotated[bool, typer.Option("--out-y-up", help="Write CSV with y upward.")] = False,
    force: Force = False,
) -> None:
    """Write annotations in another format."""
    dataset = open_data(data, category=category, split=split, y_up=y_up, curves=curves)
    esrjax.save_dataset(
        dataset, out, format=format, y_up=out_y_up, force=force, inputs=dataset_files(dataset)
    )
    say(f"Wrote {len(dataset):,} records to {out}.")
