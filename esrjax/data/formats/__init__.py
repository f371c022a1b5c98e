"""Annotation formats, a module each. A path's suffix chooses among them."""

import logging
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from esrjax._base.errors import InputError, blaming
from esrjax._base.files import PathLike, check_output, write_atomically
from esrjax.data.dataset import Dataset
from esrjax.data.formats import coco, imglab, pts, table, tps

logger = logging.getLogger(__name__)

FILE_FORMATS = {
    ".xml": imglab,
    ".json": coco,
    ".tps": tps,
    ".csv": table,
    ".tsv": table,
    ".txt": table,
}
_WRITTEN = (".xml", ".json", ".tps", ".csv")
_CHOICES = f"a folder of .pts files, or a file that ends in {', '.join(_WRITTEN)}"


def load_dataset(path: PathLike, *, category: str | None = None, y_up: bool = False) -> Dataset:
    """Read iBUG `.pts` (a folder), dlib XML, COCO keypoints, TPS or CSV.

    `category` chooses among COCO's. `y_up` says that a CSV file's y runs upward.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    if not (module := pts if path.is_dir() else FILE_FORMATS.get(path.suffix.lower())):
        raise InputError(f"{path}: annotations are {_CHOICES}.")
    options = _options(module, category=category, y_up=y_up)
    if module is pts:
        return pts.read(path)
    with blaming(path):
        return module.read(path, **options)


def _options(module: ModuleType, *, category: str | None = None, y_up: bool) -> dict[str, object]:
    if category is not None and module is not coco:
        raise InputError("a category can be chosen only in a COCO file.")
    if y_up and module is not table:
        raise InputError("only CSV leaves the direction of y open. Other formats fix it.")
    return {"category": category} if module is coco else {"y_up": y_up} if module is table else {}


def output_format(path: Path, *, force: bool, inputs: Iterable[Path] = ()) -> ModuleType:
    """The format that `path` asks for, if it can be written."""
    if path.is_dir() or not path.suffix:
        if not force and path.is_dir() and any(p.suffix.lower() == ".pts" for p in path.iterdir()):
            raise InputError(f"{path} holds .pts files already. Pass --force to write among them.")
        return pts
    if path.suffix.lower() not in _WRITTEN:
        raise InputError(f"{path}: annotations are written as {_CHOICES}.")
    check_output(path, force=force, inputs=inputs)
    return FILE_FORMATS[path.suffix.lower()]


def save_dataset(
    data: Dataset,
    path: PathLike,
    *,
    y_up: bool = False,
    force: bool = False,
    inputs: Iterable[Path] = (),
) -> None:
    """Write annotations in the format that `path` names, warning of what it cannot hold.

    A path without a suffix is a folder of `.pts` files, into which the images are copied. None of
    `inputs` is ever replaced.
    """
    path, inputs = Path(path), list(inputs)
    module = output_format(path, force=force, inputs=inputs)
    options = _options(module, y_up=y_up)
    if module is pts:
        pts.write(data, path, force=force, inputs=inputs)
    else:
        options.pop("category", None)
        with blaming(path):
            write_atomically(path, module.encode(data, path, **options))
    present = {name for notes in data.notes for name in notes}
    present |= {"boxes"} if data.boxes is not None else set()
    present |= {"landmark names"} if data.landmark_names else set()
    if dropped := present - module.HOLDS - set(table.text_notes(data) if module is table else ()):
        logger.warning(
            "This format cannot hold, and %s lacks: %s.", path, ", ".join(sorted(dropped))
        )
