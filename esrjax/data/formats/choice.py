"""Which format a path holds, or asks for."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Literal

from esrjax._base.errors import InputError, blaming, check_choice, listed
from esrjax._base.files import check_output
from esrjax.data.formats import (
    coco,
    deeplabcut,
    imglab,
    labelme,
    pts,
    stereomorph,
    table,
    tps,
    yolo,
)
from esrjax.data.paths import entries, files_in
from esrjax.data.text import read_text

Format = Literal["pts", "dlib", "coco", "tps", "csv", "deeplabcut", "yolo", "labelme"]

# Each format that is written, and the suffix of its file. Those in `_FOLDERS` can be a folder.
_WRITTEN = {
    "pts": (pts, None),
    "dlib": (imglab, ".xml"),
    "coco": (coco, ".json"),
    "tps": (tps, ".tps"),
    "csv": (table, ".csv"),
    "deeplabcut": (deeplabcut, ".csv"),
    "yolo": (yolo, ".yaml"),
    "labelme": (labelme, None),
}
_FOLDERS = pts, deeplabcut, yolo, labelme
_BY_SUFFIX = {".xml": imglab, ".json": coco, ".tps": tps, ".yaml": yolo, ".yml": yolo}
_BY_SUFFIX |= dict.fromkeys((".csv", ".tsv", ".txt"), table)
SUFFIXES = tuple(_BY_SUFFIX)
# What shows that a file is of another format than its suffix usually means.
_SIGNS = {
    coco: [(r'(?s)\A(?!.*"annotations").*"shapes"', labelme)],
    table: [
        (r"(?i)\A\s*<shapes", stereomorph),
        (r'(?im)^[ \t"]*coords"?[ \t]*[,;\t|]', deeplabcut),
    ],
    yolo: [(r"(?m)^(multianimal)?bodyparts *:", deeplabcut)],
}
_CHOICES = f"a project's folder, or a file that ends in {', '.join(SUFFIXES)}"
_HEAD = 1 << 20
UPWARD = ", y up"  # After the name of a table's format.


def name_of(module: ModuleType) -> str:
    """A format's name, or that of the nearest one that is written."""
    return next((name for name, (own, _) in _WRITTEN.items() if own is module), "tps")


def labels_in(folder: Path, name: Format) -> Path:
    """What to write, for a folder to hold labels in a format."""
    module, suffix = _WRITTEN[name]
    return folder if module in _FOLDERS else folder / f"labels{suffix}"


def input_format(path: Path) -> tuple[ModuleType, Path]:
    """The format, and the path to read: of a folder, that may be its one main file."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    return _of_folder(path) if path.is_dir() else (_of_file(path), path)


def _of_file(path: Path) -> ModuleType:
    if not (usual := _BY_SUFFIX.get(path.suffix.lower())) or not path.is_file():
        cure = "Save a spreadsheet as CSV, and give DeepLabCut's CSV and not its H5."
        raise InputError(f"{path}: annotations are {_CHOICES}. {cure}")
    with blaming(path):
        head = read_text(path)[:_HEAD] if usual in _SIGNS else ""
    return next((other for sign, other in _SIGNS.get(usual, []) if re.search(sign, head)), usual)


def _of_folder(folder: Path) -> tuple[ModuleType, Path]:
    if any(name.lower().endswith(".pts") for name in entries(folder)):
        return pts, folder
    if deeplabcut.tables_in(folder):
        return deeplabcut, folder
    shapes = [folder / name for name in entries(folder) if name.lower() == "shapes"]
    for module, home, suffix in [
        (labelme, folder, ".json"),
        *((stereomorph, f, ".txt") for f in (folder, *shapes)),
    ]:
        for file in files_in(home, suffix)[:3]:
            with suppress(InputError):
                if _of_file(file) is module:
                    return module, home
    files = files_in(folder, ".yaml", ".yml") or files_in(folder, *{*SUFFIXES} - {".txt"})
    if len(files) == 1:
        return _of_file(files[0]), files[0]
    if files:
        raise InputError(f"{folder} holds {listed(file.name for file in files)}. Give one of them.")
    raise InputError(
        f"{folder} holds no .pts files, and no other annotations. Give the folder that has them, "
        "or an annotation file."
    )


def output_format(
    path: Path, name: Format | None, *, force: bool, inputs: Iterable[Path] = ()
) -> tuple[ModuleType, bool]:
    """The format that is asked for if it can be written, and whether it is then a single file."""
    suffix = None if path.is_dir() else path.suffix.lower().replace(".yml", ".yaml") or None
    fitting = [own for own, (_, usual) in _WRITTEN.items() if usual == suffix]
    if name is None and not fitting:
        raise InputError(
            f"{path}: annotations are written as a folder, or as .xml, .json, .tps, .csv or .yaml."
        )
    collected = path.name.startswith(deeplabcut.PREFIX)
    check_choice("format", chosen := name or fitting[-1 if collected else 0], _WRITTEN)
    module, usual = _WRITTEN[chosen]
    if chosen not in fitting and (suffix or module not in _FOLDERS):
        raise InputError(
            f"{path}: {chosen} is written as a {f'{usual} file' if usual else 'folder'}."
        )
    if suffix and (module is not yolo or path.exists()):
        check_output(path, force=force, inputs=inputs)
    elif module is pts and not force and files_in(path, ".pts"):
        raise InputError(f"{path} holds .pts files already. Pass --force to write among them.")
    return module, bool(suffix) and module is not yolo
