"""Pictures of an evaluation."""

import io
from pathlib import Path

import numpy as np

from esrjax._base.errors import InputError
from esrjax._base.files import write_atomically
from esrjax.reporting.drawing import sheet, tile
from esrjax.reporting.evaluation import Evaluation

PLOT_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
_WORST = 16


def worst_cases(evaluation: Evaluation) -> np.ndarray:
    """A sheet of the records with the largest errors: the truth in blue, the result in yellow."""
    data, errors, found = evaluation.data, evaluation.errors, evaluation.result.points
    return sheet(
        [
            tile(data.images[i], f"{errors[i]:.1f}  {data.names[i]}", data.points[i], found[i])
            for i in np.argsort(-errors)[:_WORST]
        ]
    )


def check_plot_suffix(path: Path) -> None:
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"{path}: a plot's name must end in one of {', '.join(PLOT_SUFFIXES)}.")


def write_error_plot(path: Path, evaluation: Evaluation) -> None:
    """The cumulative error curve, beside the error of each landmark."""
    from matplotlib.figure import Figure

    check_plot_suffix(path)
    unit = "pixels" if evaluation.normaliser == "pixels" else f"%, {evaluation.normaliser}"
    figure = Figure(figsize=(10, 4), layout="constrained")
    curve, bars = figure.subplots(1, 2)
    curve.ecdf(evaluation.errors)
    curve.set(xlim=(0, evaluation.limit), xlabel=f"Error ({unit})", ylabel="Share of records")
    curve.set_title(f"Mean {evaluation.mean:.2f}, AUC {evaluation.auc:.3f}")
    curve.grid(alpha=0.3)
    bars.bar(np.arange(evaluation.data.landmarks), evaluation.by_landmark)
    bars.set(xlabel="Landmark", ylabel=f"Mean error ({unit})")
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower(), dpi=120)
    write_atomically(path, content.getvalue())
