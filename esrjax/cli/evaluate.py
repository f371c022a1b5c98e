from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import esrjax
from esrjax._base.files import check_output
from esrjax.cli.common import (
    Boxes,
    Category,
    Curves,
    DataPath,
    Force,
    Json,
    Split,
    Starts,
    YUp,
    dataset_files,
    emit,
    open_data,
    open_model,
    show,
)

if TYPE_CHECKING:
    from esrjax.reporting.evaluation import Evaluation


def evaluate(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: DataPath,
    normaliser: Annotated[
        Literal["inter-pupil", "inter-ocular", "box", "pixels"] | None,
        typer.Option(help="What errors are a percentage of. Faces: inter-pupil. Others: box."),
    ] = None,
    limit: Annotated[float, typer.Option(help="The error above which a record fails.")] = 10.0,
    plot: Annotated[Path | None, typer.Option(help="Write the cumulative error plot here.")] = None,
    worst: Annotated[
        Path | None, typer.Option(help="Write a sheet of the worst cases here.")
    ] = None,
    boxes: Boxes = None,
    category: Category = None,
    split: Split = None,
    y_up: YUp = False,
    curves: Curves = False,
    starts: Starts = None,
    json: Json = False,
    force: Force = False,
) -> None:
    """Measure a model's error on annotated images."""
    from esrjax.data.images import check_image_suffix, write_image
    from esrjax.reporting import plots as reports

    loaded = open_model(model, starts)
    dataset = open_data(
        data, loaded, usual_split="val", category=category, split=split, y_up=y_up, curves=curves
    )
    for path, check_suffix in ((plot, reports.check_plot_suffix), (worst, check_image_suffix)):
        if path:
            check_suffix(path)
            check_output(path, force=force, inputs=[model, *dataset_files(dataset)])
    if plot and worst and plot.resolve() == worst.resolve():
        raise esrjax.InputError(f"--plot and --worst both name {plot}.")
    scored = esrjax.evaluate(
        loaded, dataset, normaliser=normaliser, limit=limit, starts=starts, boxes=boxes
    )
    if json:
        emit(scored.summary())
    else:
        _print(scored)
    if plot:
        reports.write_error_plot(plot, scored)
    if worst:
        write_image(worst, reports.worst_cases(scored))


def _print(scored: "Evaluation") -> None:
    unit = " pixels" if scored.normaliser == "pixels" else f"% ({scored.normaliser})"
    left_out = f", and {scored.left_out} left out" if scored.left_out else ""
    show(f"Records       {len(scored.data)}{left_out}")
    if found := scored.detection:
        show("Found         {found}, and {missed} missed: recall {recall:.1%}".format(**found))
        show("Invented      {invented}: precision {precision:.1%}".format(**found))
    show(f"Mean error    {scored.mean:.2f}{unit}")
    show(f"Median error  {scored.median:.2f}{unit}")
    show(f"Failure rate  {scored.failure_rate:.1%} above {scored.limit:g}")
    show(f"AUC           {scored.auc:.3f} up to {scored.limit:g}")
    if scored.boxes_from_truth:
        show("Boxes         follow the true landmarks")
    if scored.trained_on:
        show(f"Trained on    {scored.trained_on} of these images")
    show("Error by landmark, from 0")
    errors = scored.by_landmark
    for first in range(0, len(errors), 10):
        show(f"{first:5}", *(f"{error:6.2f}" for error in errors[first : first + 10]))
