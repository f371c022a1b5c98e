from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import esrjax
from esrjax._base.errors import InputError, listed
from esrjax.cli import common
from esrjax.cli.common import say

if TYPE_CHECKING:
    from esrjax.inference.photos import PhotoResult

_DOUBTFUL = 0.5


def align(
    paths: Annotated[
        list[Path], typer.Argument(help="Images, folders of them, or one annotation file.")
    ],
    model: common.ModelOption = None,
    boxes: Annotated[
        Path | None, typer.Option(help="A CSV file of image,left,top,right,bottom.")
    ] = None,
    box: common.OneBox = None,
    smallest: common.Smallest = None,
    sideways: Annotated[
        bool, typer.Option("--sideways", help="Look at all four quarter turns of each photo.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(help="Also write a .xml, .json, .tps, .csv or .yaml file, or a folder."),
    ] = None,
    format: common.Format = None,
    draw: Annotated[Path | None, typer.Option(help="A folder to draw the results in.")] = None,
    crops: Annotated[Path | None, typer.Option(help="A folder for upright face crops.")] = None,
    crop_size: Annotated[int, typer.Option(min=16, max=4096)] = 256,
    replace: Annotated[
        bool, typer.Option("--replace", help="Predict an annotation file's labelled points too.")
    ] = False,
    category: common.Category = None,
    split: common.Split = None,
    y_up: common.YUp = False,
    curves: common.Curves = False,
    starts: common.Starts = None,
    json: common.Json = False,
    force: common.Force = False,
) -> None:
    """Find landmarks. Prints a line for each object: image, box, points and confidence."""
    from esrjax.data.formats import table, tps
    from esrjax.data.formats.choice import SUFFIXES, output_format
    from esrjax.data.images import images_in
    from esrjax.data.paths import files_in
    from esrjax.inference.labelling import Filling, as_dataset
    from esrjax.inference.photos import align_photos, boxes_for
    from esrjax.reporting.picture_files import PictureFiles

    loaded, filling = common.open_model(model, starts), None
    inputs = [path for path in (*paths, boxes, model) if path]
    listings = [p for p in paths if p.suffix.lower() in SUFFIXES and not p.is_dir()]
    if sum(map(bool, (box, boxes, listings))) > 1 or (listings and len(paths) > 1):
        raise InputError("give one of --box, --boxes and an annotation file, and that file alone.")
    if crops and not loaded.scheme.is_face:
        raise InputError("--crops needs a model of the 68 landmarks of a face.")
    if listings:
        data = common.open_data(
            listings[0], loaded, category=category, split=split, y_up=y_up, curves=curves
        )
        # With no file to write and no gap to fill, only the predictions can be wanted.
        complete = bool(data.known.all())
        anew, show_all = replace or (complete and not out), complete and bool(draw or crops)
        inputs += data.files
        filling = Filling(loaded, data, anew=anew, show_all=show_all)
        (photos, given), sources = filling.to_predict(), data.paths
    else:
        photos = sources = images_in(paths)
        given = boxes_for(photos, boxes) if boxes else None
        if box:
            given = {photo: [common.parse_box(box)] for photo in photos}
    inputs += sources
    if out:
        if out.resolve() in {folder.resolve() for folder in (draw, crops) if folder}:
            raise InputError(f"pictures in {out} would be taken for photos. Write them elsewhere.")
        among_photos = out.resolve() in {photo.parent.resolve() for photo in sources}
        if among_photos and files_in(out, ".pts", ".json"):
            raise InputError(f"{out} is an input, and holds labels. Write predictions elsewhere.")
        module, _ = output_format(out, format, force=force, inputs=inputs)
    pictures = PictureFiles(photos, draw, crops, crop_size, force=force, inputs=inputs)

    results = []
    if given is None:
        common.name_borrowed_terms(loaded)
    for result in align_photos(
        loaded, photos, given, smallest=smallest, sideways=sideways, starts=starts
    ):
        if isinstance(result, InputError):
            say(f"Error: {result}")
            continue
        results.append(result := filling.take(result) if filling else result)
        if not len(result.boxes):
            say(f"{result.photo}: no {loaded.scheme.noun} found.")
        _print(result, json=json, only_output=not (out or draw or crops))
        pictures.write(result)
    if _name_the_doubtful(results) and loaded.framing.boxes == "image":
        say(
            "This model expects one object that fills the image. For several, or at other angles, "
            "train with `--boxes detector` or `--turn`."
        )
    failed = set(photos) - {result.photo for result in results}
    if out:
        if (photos or not filling) and not any(len(result.boxes) for result in results):
            raise InputError(f"nothing was found, so {out} was not written.")
        labelled = filling.dataset() if filling else as_dataset(loaded, results)
        if module not in (tps, table):  # The others need every image.
            labelled = labelled[[photo not in failed for photo in labelled.paths]]
        upward = y_up and module is table
        esrjax.save_dataset(labelled, out, format=format, y_up=upward, force=force, inputs=inputs)
    if failed:
        raise InputError(f"{len(failed)} of {len(photos)} images could not be aligned.")


def _print(result: "PhotoResult", **how: bool) -> None:
    for fields in zip(result.boxes, result.alignment.points, result.alignment.confidence):
        common.print_landmarks({"image": str(result.photo)}, *fields, **how)


def _name_the_doubtful(results: "list[PhotoResult]") -> bool:
    scored = sorted((value, r.photo) for r in results for value in r.alignment.confidence)
    if names := [f"{photo.name} ({value:.2f})" for value, photo in scored if value < _DOUBTFUL]:
        say(f"Worth checking, least confident first: {listed(names, most=20)}.")
    return bool(names)
