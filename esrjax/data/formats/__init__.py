"""Annotation formats, a module each.

A module has `read`, whose keywords are its options. To be written, it has what it `HOLDS`, and
`encode` for one file or `write` for a folder.
"""

import gc
import inspect
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from esrjax._base.errors import InputError, blaming
from esrjax._base.files import PathLike, write_atomically
from esrjax.data.dataset import Dataset
from esrjax.data.formats import labelme, pts, stereomorph, table
from esrjax.data.formats.choice import UPWARD, Format, input_format, name_of, output_format
from esrjax.data.records import as_dataset

logger = logging.getLogger(__name__)

_ONLY_FOR = {
    "category": "a category can be chosen only in COCO, YOLO and LabelMe.",
    "split": "a split can be chosen only in YOLO and, by a video's name, in DeepLabCut.",
    "y_up": "only a plain table leaves the direction of y open. Other formats fix it.",
    "curves": "curves can be read only from TPS.",
}


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Parsers make millions of objects. Searching them for cycles would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collecting()
def load_dataset(
    path: PathLike,
    *,
    category: str | None = None,
    split: str | None = None,
    y_up: bool = False,
    curves: bool = False,
    lenient: bool = False,
) -> Dataset:
    """Read iBUG `.pts`, dlib XML, COCO, TPS, a table, DeepLabCut, YOLO, LabelMe or StereoMorph.

    Args:
        path: An annotation file, or a project's folder.
        category: Which kind of object to read, where there are several.
        split: YOLO's `train`, `val` or `test`, or the name of a DeepLabCut video. By default, all.
        y_up: Whether a table's y runs upward.
        curves: Whether the points of TPS curves follow the landmarks, as semilandmarks.
        lenient: Whether to keep a record that cannot be placed, as its image is lost. Such a record
            may be left without points.

    >>> _ = open("eyes.csv", "w").write("image,left_x,left_y,right_x,right_y\\na.jpg,22,19,30,18")
    >>> esrjax.load_dataset("eyes.csv").landmark_names
    ('left', 'right')
    """
    module, path = input_format(Path(path))
    options = _options(module.read, category=category, split=split, y_up=y_up, curves=curves)
    options |= {"lenient": lenient} if module is pts else {}
    # The formats of many files name the one that is at fault themselves.
    with nullcontext() if module in (pts, labelme, stereomorph) else blaming(path):
        found = module.read(path, **options)
    with blaming(path):
        return replace(as_dataset(found, lenient=lenient), format=name_of(module) + UPWARD * y_up)


def _options(function: Callable[..., Any], **options: object) -> dict[str, object]:
    given = {name: value for name, value in options.items() if value not in (None, False)}
    for name in given.keys() - inspect.signature(function).parameters:
        raise InputError(_ONLY_FOR[name])
    return given


def save_dataset(
    data: Dataset,
    path: PathLike,
    *,
    format: Format | None = None,
    y_up: bool = False,
    force: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Write annotations, and warn of whatever the format cannot hold.

    Args:
        data: Records whose images are files.
        path: A file, or a folder. The images are copied into a folder, and beside a YAML file.
        format: By default the path's suffix chooses, and a folder gets `.pts` files.
        y_up: Whether a table's y should run upward.
        force: Whether to replace files that are there.
        inputs: Files that are never replaced.

    >>> esrjax.save_dataset(esrjax.Dataset(["a.jpg"], [[(22, 19), (30, 18)]]), "eyes.csv")
    >>> esrjax.load_dataset("eyes.csv").points.tolist()
    [[[22.0, 19.0], [30.0, 18.0]]]
    """
    path, inputs = Path(path), list(inputs)
    module, one_file = output_format(path, format, force=force, inputs=inputs)
    options = _options(module.encode if one_file else module.write, y_up=y_up)
    if one_file:
        with blaming(path):
            write_atomically(path, module.encode(data, path, **options))
    else:
        module.write(data, path, force=force, inputs=inputs)
    parts = {
        "boxes": data.boxes is not None,
        "landmark names": data.landmark_names,
        "mirror partners": data.mirror,
        "backgrounds": data.backgrounds,
    }
    present = {name for notes in data.notes for name in notes} | {n for n in parts if parts[n]}
    if dropped := present - module.HOLDS - set(table.text_notes(data) if module is table else ()):
        logger.warning(
            "This format cannot hold, and %s lacks: %s.", path, ", ".join(sorted(dropped))
        )
