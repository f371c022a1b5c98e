"""A video's results as a table, in which every frame has its place."""

from collections.abc import Sequence

import numpy as np

from esrjax.cascade.model import Model
from esrjax.data.formats import deeplabcut
from esrjax.data.sheets import as_text_cell, table_bytes
from esrjax.data.text import written
from esrjax.inference.doubts import doubts, likelihoods
from esrjax.inference.tracking.tracker import Tracked
from esrjax.reporting.measurements import Measurements, landmark_names, uncertainty_of

Frames = Sequence[Sequence[Tracked]]


def plain_table(frames: Frames, times: Sequence[float], measure: Measurements) -> bytes:
    """A row for each object in each frame. A frame without any has one that is blank."""
    model, names = measure.model, landmark_names(measure.model)
    errors = [uncertainty_of(name) for name in names if model.uncertainty]
    header = ["frame", "seconds", "id", "left", "top", "right", "bottom"]
    header += [*(f"{name}_{axis}" for name in names for axis in "xy"), "confidence", *errors]
    header += measure(np.asarray(model.mean_shape), np.zeros(len(names)) if errors else None, {})
    rows = []
    for index, (found, seconds) in enumerate(zip(frames, times)):
        start = [str(index), f"{seconds:.3f}"]
        for one in found:
            values = np.r_[one.box.round(2), one.points.ravel().round(2), round(one.confidence, 4)]
            values = values if one.uncertainty is None else np.r_[values, one.uncertainty.round(2)]
            cells = [written(value, "") for value in values.tolist()]
            sizes = measure(one.points, one.uncertainty, {}).values()
            rows.append([*start, str(one.id), *cells, *map(str, sizes)])
        rows += [start + [""] * (len(header) - len(start))] * (not found)
    return table_bytes([list(map(as_text_cell, header)), *rows])


def deeplabcut_table(frames: Frames, model: Model) -> bytes:
    """As DeepLabCut analyses a video. An object keeps its columns for as long as it is seen."""
    most = max([1, *map(len, frames)])
    values, columns = np.full((len(frames), most, model.landmarks, 3), np.nan), dict[int, int]()
    for row, found in zip(values, frames):
        taken: set[int] = set()
        for one in sorted(found, key=lambda one: one.id not in columns):
            if one.id not in columns:
                free = min({*range(most)} - taken, key=lambda each: each in columns.values())
                columns = {other: own for other, own in columns.items() if own != free}
                columns[one.id] = free
            taken.add(column := columns[one.id])
            row[column, :, :2], row[column, :, 2] = one.points.round(2), round(one.confidence, 4)
            if one.uncertainty is not None:
                own = doubts(model, one.box, one.points, one.uncertainty)
                row[column, :, 2] = likelihoods(own).round(4)
    animals = [""] if most == 1 else [f"individual{number + 1}" for number in range(most)]
    numbers = list(map(str, range(len(frames))))
    return deeplabcut.table_of(numbers, values, "esrjax", animals, model.scheme.names)
