import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

import esrjax
from esrjax._base.errors import InputError
from esrjax._base.files import check_output, shown_size
from esrjax.cli.common import (
    Category,
    Curves,
    Force,
    Json,
    ModelArgument,
    Seed,
    Split,
    YUp,
    dataset_files,
    emit,
    open_data,
    open_model,
    show,
)


def compress(
    model: ModelArgument = None,
    *,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    method: Annotated[
        Literal["sparse", "pca"] | None, typer.Option(help="Default: pca, or the best that fits.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="Annotated images, to refine and measure the result on.")
    ] = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="500KB", help="Find the best setting within this size.")
    ] = None,
    rank: Annotated[int | None, typer.Option(help="pca: components to keep.")] = None,
    bits: Annotated[int | None, typer.Option(help="pca: bits of each code.")] = None,
    atoms: Annotated[int | None, typer.Option(help="sparse: size of the dictionary.")] = None,
    sparsity: Annotated[int | None, typer.Option(help="sparse: atoms in each leaf.")] = None,
    category: Category = None,
    split: Split = None,
    y_up: YUp = False,
    curves: Curves = False,
    seed: Seed = 0,
    json: Json = False,
    force: Force = False,
) -> None:
    """Make a trained model smaller."""
    import jax

    from esrjax.models.bundled import path_of

    limit = None if max_size is None else _bytes(max_size)
    loaded = open_model(model)
    dataset = (
        open_data(
            data,
            loaded,
            usual_split="train",
            category=category,
            split=split,
            y_up=y_up,
            curves=curves,
        )
        if data
        else None
    )
    inputs = dataset_files(dataset) if data and dataset else []
    check_output(out, force=force, inputs=[path_of(model), *inputs])
    small, report = esrjax.compress(
        loaded,
        method,
        key=jax.random.key(seed),
        data=dataset,
        max_size=limit,
        rank=rank,
        bits=bits,
        atoms=atoms,
        sparsity=sparsity,
    )
    esrjax.save(small, out)
    if json:
        emit(asdict(report))
        return
    show(f"Leaves  {report.coding or 'unchanged'}")
    show(f"Size    {shown_size(report.size_before)} before, {shown_size(report.size_after)} after")
    if report.error_after is not None:
        show(
            f"Error   {report.error_before:.2f}% before, {report.error_after:.2f}% after "
            f"({report.error_unrefined:.2f}% unrefined), on held-out photos"
        )


def _bytes(text: str) -> int:
    size = re.fullmatch(r"\s*(\d*\.?\d+)\s*(?:([kmg])(i?))?b?\s*", text.lower())
    if not size:
        raise InputError(f"--max-size takes a size such as 500KB or 1.5MB, not {text!r}.")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** " kmg".index(size[2] or " "))
