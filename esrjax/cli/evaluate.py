from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import esrjax
from esrjax._base.errors import listed
from esrjax._base.files import check_output
from esrjax.cli.common import (
    Boxes,
    Category,
    Curves,
    Force,
    Json,
    Landmarks,
    Preset,
    Scale,
    Seed,
    Settings,
    Split,
    Starts,
    YUp,
    changed_settings,
    dataset_files,
    emit,
    open_model,
    open_sets,
    show,
    shown,
    start_jax,
)

if TYPE_CHECKING:
    from esrjax.reporting.evaluation import Evaluation


def evaluate(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="[MODEL] DATA...", help="A model, unless --folds; and annotations."),
    ],
    folds: Annotated[
        int | None, typer.Option(min=2, help="Cross-validate: train without each of so many parts.")
    ] = None,
    preset: Annotated[Preset | None, typer.Option(help="For --folds.")] = None,
    settings: Settings = None,
    landmarks: Landmarks = None,
    seed: Seed = 0,
    scale: Scale = None,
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
    """Measure a model's error on annotated images, or with --folds that of training on them."""
    import jax

    from esrjax.data.images import check_image_suffix, write_image
    from esrjax.models.bundled import path_of
    from esrjax.reporting import plots as reports

    has_model = not folds or path_of(paths[0]).suffix.lower() == ".esr"
    if len(paths) <= has_model:
        raise esrjax.InputError("give MODEL DATA, or DATA --folds 5 to cross-validate.")
    if not folds and (preset or settings or landmarks):
        raise esrjax.InputError("--preset, --set and --landmarks go with --folds.")
    start_jax()
    loaded = open_model(paths[0], starts) if has_model else None
    reading = {"category": category, "split": split, "y_up": y_up, "curves": curves}
    usual = "train" if folds else "val"
    dataset = open_sets(paths[has_model:], loaded, landmarks, usual_split=usual, **reading)
    for path, check_suffix in ((plot, reports.check_plot_suffix), (worst, check_image_suffix)):
        if path:
            check_suffix(path)
            check_output(path, force=force, inputs=[*paths, *dataset_files(dataset)])
    if plot and worst and plot.resolve() == worst.resolve():
        raise esrjax.InputError(f"--plot and --worst both name {plot}.")
    how: dict[str, Any] = {"normaliser": normaliser, "limit": limit, "starts": starts}
    how |= {"boxes": boxes, "scale": scale}
    if loaded and not folds:
        scored = esrjax.evaluate(loaded, dataset, **how)
    else:
        config = esrjax.Config.preset(preset or "default")
        config = esrjax.Config.recorded(loaded.origin.config) if loaded and not preset else config
        config = config.replace(**changed_settings(settings))
        chosen = loaded.scheme.numbers if loaded and loaded.landmarks < dataset.landmarks else None
        how |= {"folds": folds, "landmarks": landmarks or chosen or None}
        scored = esrjax.cross_validate(dataset, config, key=jax.random.key(seed), **how)
    if json:
        emit(scored.summary() | ({"suspects": scored.suspects()} if folds else {}))
    else:
        _print(scored)
    if folds and not json:
        _print_suspects(scored, dataset)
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
    if real := scored.summary().get("mean_in_units"):
        show(f"In real units {real:.4g} on average")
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


def _print_suspects(scored: "Evaluation", dataset: "esrjax.Dataset") -> None:
    if suspects := scored.suspects():
        show("Labels to check, the furthest from their predictions first")
    for each in suspects:
        where = f"{each['record']}: landmark {listed(map(str, each['landmarks']))}"
        show(f"{each['error']:8.2f}  {each['times_usual']:3.0f}× the usual  {shown(where)}")
    found = set(scored.data.names)
    if scored.missed:
        show(shown(f"Not found: {listed((n for n in dataset.names if n not in found), most=20)}"))
