from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

import esrjax
from esrjax._base.errors import InputError
from esrjax.cli import common
from esrjax.cli.common import say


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
    crop_style: Annotated[
        Literal["esrjax", "dlib"], typer.Option(help="`dlib` frames crops as get_face_chip does.")
    ] = "esrjax",
    review: Annotated[
        Path | None, typer.Option(help="A new folder for the most doubtful photos, to correct.")
    ] = None,
    review_count: Annotated[int, typer.Option(min=1, help="The photos to review.")] = 20,
    lengths: common.Lengths = None,
    scale: common.Scale = None,
    pose: common.Pose = False,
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
    from esrjax.data.formats.choice import SUFFIXES, name_of, output_format
    from esrjax.data.images import images_in
    from esrjax.data.paths import files_in
    from esrjax.inference.doubts import LEAST_CONFIDENCE
    from esrjax.inference.labelling import Filling, as_records
    from esrjax.inference.photos import align_photos, boxes_for
    from esrjax.recognition.normalisation import aligned_crop
    from esrjax.reporting.measurements import Measurements
    from esrjax.reporting.picture_files import PictureFiles
    from esrjax.reporting.results import measured, with_notes, worth_checking
    from esrjax.reporting.review import check_review_folder, most_telling, write_review

    loaded, filling = common.open_model(model, starts), None
    inputs = [path for path in (*paths, boxes, model) if path]
    listings = [p for p in paths if p.suffix.lower() in SUFFIXES and not p.is_dir()]
    if sum(map(bool, (box, boxes, listings))) > 1 or (listings and len(paths) > 1):
        raise InputError("give one of --box, --boxes and an annotation file, and that file alone.")
    if crops and not loaded.scheme.eyes:
        raise InputError("--crops needs a model of a face that has landmarks on both eyes.")
    measure = Measurements.of(loaded, lengths or (), scale, pose)
    writes, notes = bool(out or draw or crops or review), ()
    if review:
        check_review_folder(review)
    if listings:
        data = common.open_data(
            listings[0], loaded, category=category, split=split, y_up=y_up, curves=curves
        )
        # With no file to write and no gap to fill, only the predictions can be wanted.
        complete = bool(data.known.all())
        measures = bool(lengths or pose or scale)
        anew = replace or (complete and not (out or review or measures))
        show_all = measures or (complete and bool(draw or crops))
        inputs += data.files
        notes = data.notes  # type: ignore[assignment]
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
    cut = partial(aligned_crop, size=crop_size, style=crop_style, scheme=loaded.scheme)
    pictures = PictureFiles(photos, draw, crops, cut, force=force, inputs=inputs)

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
        for own, (found, sizes) in zip(result.boxes, measured(result, measure, notes)):
            common.print_landmarks(
                {"image": str(result.photo)}, own, found, sizes, json=json, only_output=not writes
            )
        pictures.write(result)
    if doubtful := worth_checking(loaded, results):
        say(f"Worth checking, least confident first: {doubtful}.")
    lost = any((result.alignment.confidence < LEAST_CONFIDENCE).any() for result in results)
    if lost and loaded.framing.boxes == "image":
        say(
            "This model expects one object that fills the image. For several, or at other angles, "
            "train with `--boxes detector` or `--turn`."
        )
    failed = set(photos) - {result.photo for result in results}
    if out or review:
        if (photos or not filling) and not any(len(result.boxes) for result in results):
            raise InputError(f"nothing was found, so {out or review} was not written.")
        labelled, results = (filling.dataset(), results) if filling else as_records(loaded, results)
    if out:
        noted = with_notes(labelled, results, measure, name_of(module))
        if module not in (tps, table):  # The others need every image.
            noted = noted[[photo not in failed for photo in noted.paths]]
        upward = y_up and module is table
        esrjax.save_dataset(noted, out, format=format, y_up=upward, force=force, inputs=inputs)
    if review:
        chosen = most_telling(loaded, results, review_count)
        own_format = (not out and format) or (filling and data.format) or loaded.origin.format
        target = write_review(loaded, chosen, labelled, review, own_format or "pts")
        there = f"{len(chosen)} photo{'s' * (len(chosen) > 1)} in {review}"
        say(f"Correct the {there}. Then: esrjax train OLD {target} --out NEW.esr")
    if failed:
        raise InputError(f"{len(failed)} of {len(photos)} images could not be aligned.")
