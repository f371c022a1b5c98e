"""The figures of the ESR paper, from one model of the preset `paper` on 300-W."""

from functools import cache

import jax
import numpy as np
from common import Setup, print_table, run_parts, save_plot
from matplotlib.figure import Figure
from scipy.stats import spearmanr

import compress
import esrjax
from esrjax.geometry.metrics import pupils
from esrjax.geometry.schemes import IBUG_68


@cache
def _model(setup: Setup) -> esrjax.Model:
    return esrjax.train(setup.faces("train"), setup.config("paper"), key=jax.random.key(0))


def _between_pupils(shapes: np.ndarray) -> np.ndarray:
    left, right = pupils(shapes, IBUG_68)
    return np.linalg.norm(left - right, axis=-1)


def _by_stage(name: str, values: list[object]) -> None:
    print_table(["Stage", *map(str, range(1, len(values) + 1))], [[name, *values]])


def shape_space(setup: Setup) -> None:
    """Figure 1: the dimensions that hold 95% of the leaves' energy, and the first three."""
    model = _model(setup)
    mean = np.asarray(model.mean_shape)
    bases = [
        np.asarray(compress.pca(values.reshape(-1, mean.size), energy=0.95))
        for values in model.stages.leaves.values
    ]
    dimensions = [int(basis.any(axis=1).sum()) for basis in bases]
    _by_stage("Intrinsic dimension", dimensions)

    figure = Figure((12, 6), layout="constrained")
    plots = figure.subplot_mosaic("Dabc;Dxyz")
    plots["D"].bar(np.arange(len(bases)) + 1, dimensions)
    plots["D"].set(xlabel="Stage", ylabel="Intrinsic dimension")
    for names, stage in (("abc", 0), ("xyz", len(bases) - 1)):
        for number, (name, axis) in enumerate(zip(names, bases[stage]), 1):
            plots[name].quiver(*mean.T, *axis.reshape(-1, 2).T, angles="xy")
            plots[name].set(title=f"Stage {stage + 1}, component {number}", aspect="equal")
            plots[name].invert_yaxis()
            plots[name].set_axis_off()
    save_plot(figure, setup.out / "shape_space.png")


def spread(setup: Setup) -> None:
    """Figure 3: a landmark's error against its scatter over five starts."""
    test = setup.faces("test")
    found = esrjax.align_batch(_model(setup), test.images, test.boxes)
    percent = 100 / _between_pupils(test.points)[:, None]
    errors = (np.linalg.norm(found.points - test.points, axis=2) * percent).ravel()
    spreads = (found.spread * percent).ravel()
    fifths = np.array_split(np.argsort(spreads), 5)
    x, y = ([values[fifth].mean() for fifth in fifths] for values in (spreads, errors))
    print_table(
        ["Spread, by fifths", *(f"{value:.2f}" for value in x)],
        [["Error", *(f"{value:.2f}" for value in y)]],
    )
    print(f"\nSpearman's correlation: {spearmanr(spreads, errors).statistic:.2f}")
    figure = Figure()
    figure.subplots(subplot_kw={"xlabel": "Spread (%)", "ylabel": "Error (%)"}).plot(x, y, "o-")
    save_plot(figure, setup.out / "spread.png")


def feature_range(setup: Setup) -> None:
    """Figure 10: the distance between the two pixels of a feature, over that between the pupils."""
    model, ranges = jax.device_get(_model(setup)), []
    for stage in map(model.stage, range(model.stage_count)):
        places = model.mean_shape[stage.probes.landmark] + stage.probes.offset.T
        first, second = places[stage.ferns.pairs]
        lengths = np.linalg.norm(first - second, axis=-1)
        ranges.append(lengths.mean() / _between_pupils(model.mean_shape))
    _by_stage("Feature range", [f"{value:.2f}" for value in ranges])
    figure = Figure()
    plot = figure.subplots(subplot_kw={"xlabel": "Stage", "ylabel": "Mean feature range"})
    plot.bar(np.arange(len(ranges)) + 1, ranges)
    save_plot(figure, setup.out / "feature_range.png")


if __name__ == "__main__":
    run_parts(__doc__, shape_space, spread, feature_range, tiny=True)
