"""What the commands share."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TextIO

import typer

from esrjax._base.errors import InputError, blaming
from esrjax._base.files import cache_folder

if TYPE_CHECKING:
    from esrjax.cascade.model import Model
    from esrjax.data.dataset import Dataset
    from esrjax.geometry.boxes import Box

Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
Json = Annotated[bool, typer.Option("--json", help="Write JSON Lines.")]
Starts = Annotated[
    int | None, typer.Option(min=1, help="Take the median of this many starts, which is slower.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="One seed gives one result.")]
Cropped = Annotated[
    bool, typer.Option("--cropped", help="Each image is one face, cropped already.")
]
GalleryPath = Annotated[Path, typer.Argument(help="A gallery file.")]
_MODEL = "A model file, or a bundled model: `research` (the default) or `open`."
ModelArgument = Annotated[Path | None, typer.Argument(help=_MODEL)]
ModelOption = Annotated[Path | None, typer.Option(help=_MODEL)]
Preset = Literal["paper", "fast", "default", "accurate"]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change a setting of esrjax.Config."),
]
Landmarks = Annotated[
    str | None, typer.Option(help="Learn only these, by name or by number from 0: 36-47,nose.")
]
Scale = Annotated[
    float | None, typer.Option(help="A pixel's size in real units. Default: each record's SCALE.")
]
Lengths = Annotated[
    list[str] | None,
    typer.Option("--length", metavar="A,B", help="Measure between two landmarks. May be repeated."),
]
Pose = Annotated[bool, typer.Option("--pose", help="Give a face's yaw, pitch and roll.")]
OneBox = Annotated[str | None, typer.Option(metavar="L,T,R,B", help="One box, for every image.")]
Photos = Annotated[list[Path], typer.Argument(help="Images, or folders of them.")]
DataPath = Annotated[
    Path, typer.Argument(help="A project's folder, or a .xml, .json, .tps, .csv or .yaml file.")
]
Category = Annotated[str | None, typer.Option(help="The kind of object, in COCO, YOLO or LabelMe.")]
Split = Annotated[
    str | None, typer.Option(help="YOLO's train, val or test, or a DeepLabCut video.")
]
Curves = Annotated[bool, typer.Option("--curves", help="Read TPS curves as further landmarks.")]
Format = Annotated[
    Literal["pts", "dlib", "coco", "tps", "csv", "deeplabcut", "yolo", "labelme"] | None,
    typer.Option(help="The format of --out. By default its suffix chooses, and a folder is pts."),
]
YUp = Annotated[bool, typer.Option("--y-up", help="The CSV file's y runs up from the bottom.")]
Smallest = Annotated[float | None, typer.Option(help="The smallest object to look for, in pixels.")]
Boxes = Annotated[
    Literal["given", "detector", "image", "landmarks"] | None,
    typer.Option(help="Frame by given boxes, the detector, the whole image or the landmarks."),
]


def _write(line: str, stream: TextIO) -> bool:
    """False at the moment that the reader goes, as `head` does. Later lines are dropped."""
    try:
        print(line, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True


def say(message: str) -> None:
    """A message for the person at the terminal. Results go to stdout instead."""
    _write(message, sys.stderr)


def show(*fields: object, sep: str = " ", only_output: bool = False) -> None:
    """A line of results. If they are the `only_output`, the command ends when nobody reads."""
    if not _write(sep.join(map(str, fields)), sys.stdout) and only_output:
        raise typer.Exit


def emit(record: dict[str, Any], *, only_output: bool = False) -> None:
    show(json.dumps(record, allow_nan=False), only_output=only_output)


def print_landmarks(
    label: dict[str, Any],
    box: Any,
    found: Any,
    measures: dict[str, float],
    *,
    json: bool,
    only_output: bool,
) -> None:
    """`found` is an `Alignment` or a `Tracked`."""
    sides, pairs = box.astype(float).round(2).tolist(), found.points.round(2).tolist()
    if json:
        record = {"box": sides, "points": pairs, "confidence": round(float(found.confidence), 4)}
        errors = None if found.uncertainty is None else found.uncertainty.round(2).tolist()
        emit(label | record | {"uncertainty": errors} | measures, only_output=only_output)
    else:
        fields = (
            ",".join(map(str, sides)),
            " ".join(f"{x},{y}" for x, y in pairs),
            f"{found.confidence:.4f}",
            *(f"{shown(name)}={value}" for name, value in measures.items()),
        )
        show(*map(shown, label.values()), *fields, sep="\t", only_output=only_output)


def changed_settings(texts: list[str] | None, **options: Any) -> dict[str, Any]:
    """Those of the `options` that were given, and each `--set NAME=VALUE`."""
    changes = {name: value for name, value in options.items() if value is not None}
    for text in texts or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {text!r}.")
        try:
            changes[name] = json.loads(value.lower().replace("none", "null"))
        except json.JSONDecodeError:
            changes[name] = value
    return changes


def shown(text: object) -> str:
    """Users' text on one line, with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def parse_box(text: str) -> "Box":
    from esrjax.geometry.boxes import as_box

    return as_box(text.replace(",", " ").split())


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def report_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("esrjax"), _Say()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False  # orbax gives the root logger a handler, which would repeat each line.
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def start_jax() -> None:
    """Keep compiled programs between runs, in the user's cache unless JAX is told otherwise."""
    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and os.access(cache_folder(), os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def open_model(path: Path | None, starts: int | None = None) -> "Model":
    from esrjax.cascade.prediction import start_count
    from esrjax.models.bundled import path_of
    from esrjax.models.file import load

    start_jax()
    model = load(path := path_of(path))
    with blaming(path):
        start_count(model, starts)
    return model


def name_borrowed_terms(model: "Model") -> None:
    from esrjax.inference.finding import detector_of

    if not model.detector and (lent := detector_of(model)):
        say(f"This model has no detector, so the `open` one finds the faces. {lent.terms}")


def open_data(
    path: Path, model: "Model | None" = None, *, usual_split: str | None = None, **reading: Any
) -> "Dataset":
    """Annotations, checked for the one thing that a CSV file cannot say: which way y runs.

    A `model` of their object can tell that from one record. The images alone take several. Of a
    project that is split, the `usual_split` is read unless the options for `reading` name another.
    """
    from esrjax.data.checks import seems_upside_down
    from esrjax.data.formats import load_dataset, table, yolo
    from esrjax.data.formats.choice import input_format
    from esrjax.inference.labelling import seems_upside_down_to

    module, file = input_format(path)
    with blaming(file):
        if module is yolo and not reading["split"] and usual_split in yolo.splits(file):
            say(f"Reading the split `{usual_split}`. --split chooses another.")
            reading["split"] = usual_split
    data, y_up = load_dataset(path, **reading), reading["y_up"]
    if module is not table:
        return data
    if seems_upside_down(data) or (model and seems_upside_down_to(model, data)):
        raise InputError(
            f"{path}: the points fit the images far better with y reversed. "
            f"{'Leave out' if y_up else 'Pass'} --y-up. If they are right as they are, "
            "use the Python functions, which do not check."
        )
    return data


def open_sets(
    paths: list[Path], model: "Model | None", landmarks: str | None, **reading: Any
) -> "Dataset":
    """Several sets as one. A review has no category or split, so those are for the first."""
    from esrjax.data.merging import merge_datasets

    plain = reading | {"category": None, "split": None}
    sets = [
        open_data(path, model, **(plain if later else reading)) for later, path in enumerate(paths)
    ]
    return merge_datasets(*sets, landmarks=landmarks or (model.scheme.numbers if model else None))


def dataset_files(data: "Dataset") -> list[Path]:
    """Every file that a dataset is read from."""
    return [
        path for path in (*data.files, *data.images, *data.backgrounds) if isinstance(path, Path)
    ]
