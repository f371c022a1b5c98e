"""Results as lines to print, and as the notes of a table's rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from esrjax._base.errors import listed
from esrjax.cascade.model import Model
from esrjax.data.dataset import Dataset
from esrjax.inference.doubts import DOUBTFUL, LEAST_CONFIDENCE, likelihoods
from esrjax.inference.photos import PhotoResult, landmark_doubts
from esrjax.reporting.measurements import Measurements, landmark_names, uncertainty_of


def measured(
    result: PhotoResult, measure: Measurements, notes: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[Any, dict[str, float]]]:
    """Each object's alignment and measurements. The `notes` are those of an annotation file."""
    for index in range(len(result.boxes)):
        found, own = result.alignment[index], notes[result.records[index]] if result.records else {}
        yield found, measure(found.points, found.uncertainty, own)


def with_notes(
    labels: Dataset, results: Sequence[PhotoResult], measure: Measurements, format: str
) -> Dataset:
    """With as much about each result's records as the `format` can hold."""
    notes, model = list(labels.notes), measure.model
    columns = list(map(uncertainty_of, landmark_names(model)))
    for result in results:
        for record, (found, sizes) in zip(result.records, measured(result, measure, labels.notes)):
            own: dict[str, Any] = {"SCALE": str(sizes.pop("scale"))} if "scale" in sizes else {}
            if format == "csv" and found.uncertainty is not None:
                own |= zip(columns, found.uncertainty.round(2).tolist())
            notes[record] = {**notes[record], **own, **(sizes if format == "csv" else {})}
        if format == "deeplabcut" and model.uncertainty is not None:
            for record, chances in zip(result.records, likelihoods(landmark_doubts(model, result))):
                notes[record] = {**notes[record], "likelihood": chances.round(4).tolist()}
    return replace(labels, notes=tuple(notes))


def worth_checking(model: Model, results: Sequence[PhotoResult]) -> str:
    """The objects of low confidence, then those with a landmark far less certain than usual."""
    names, unsure, doubtful = np.array(landmark_names(model)), [], []
    for result in results:
        for confidence, own in zip(result.alignment.confidence, landmark_doubts(model, result)):
            if confidence < LEAST_CONFIDENCE:
                unsure.append((confidence, f"{result.photo.name} ({confidence:.2f})"))
            elif own.max() > DOUBTFUL:
                doubtful.append((-own.max(), f"{result.photo.name} (at {names[own.argmax()]})"))
    return listed((name for _, name in [*sorted(unsure), *sorted(doubtful)]), most=20)
