from pathlib import Path
from typing import Annotated

import typer

import esrjax
from esrjax.cli.common import Category, DataPath, Force, YUp, dataset_files, open_data, say


def convert(
    data: DataPath,
    out: Annotated[Path, typer.Option(help="A .xml, .json, .tps or .csv file, or a .pts folder.")],
    category: Category = None,
    y_up: YUp = False,
    out_y_up: Annotated[bool, typer.Option("--out-y-up", help="Write CSV with y upward.")] = False,
    force: Force = False,
) -> None:
    """Write annotations in another format."""
    dataset = open_data(data, category, y_up)
    esrjax.save_dataset(
        dataset, out, y_up=out_y_up, force=force, inputs=dataset_files(data, dataset)
    )
    say(f"Wrote {len(dataset):,} records to {out}.")
