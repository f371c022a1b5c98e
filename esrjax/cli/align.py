from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import esrjax
from esrjax.cli.common import (
    Force,
    Json,
    ModelOption,
    OneBox,
    Photos,
    Starts,
    emit,
    open_model,
    parse_box,
    say,
    shown,
)
from esrjax.errors import InputError
from esrjax.files import prepare_folder

if TYPE_CHECKING:
    from esrjax.photos import PhotoResult


def align(
    paths: Photos,
    model: ModelOption = None,
    boxes: Annotated[
        Path | None, typer.Option(help="A CSV file of image,left,top,right,bottom.")
    ] = None,
    box: OneBox = None,
    smallest: Annotated[
        float | None, typer.Option(help="The smallest face to detect, in pixels.")
    ] = None,
    draw: Annotated[Path | None, typer.Option(help="A folder to draw the results in.")] = None,
    starts: Starts = None,
    json: Json = False,
    force: Force = False,
) -> None:
    """Find landmarks. Prints a line for each object: image, box, points and confidence."""
    from esrjax.data.images import images_in, write_image
    from esrjax.photos import align_photos, boxes_for, output_stems

    if box and boxes:
        raise InputError("give --box or --boxes, not both.")
    loaded, photos = open_model(model, starts), images_in(paths)
    given = boxes_for(photos, boxes) if boxes else None
    if box:
        given = dict.fromkeys(photos, [parse_box(box)])  # noqa: RUF024
    stems = output_stems(photos)
    if draw:
        names = [f"{stem}.png" for stem in stems.values()]
        prepare_folder(draw, names, force=force, inputs=photos)

    failures = 0
    for result in align_photos(loaded, photos, given, smallest=smallest, starts=starts):
        if isinstance(result, InputError):
            say(f"Error: {result}")
            failures += 1
            continue
        _print(result, json)
        if draw:
            picture = esrjax.draw(result.photo, result.alignment.points, result.boxes)
            write_image(draw / f"{stems[result.photo]}.png", picture)
    if failures:
        raise InputError(f"{failures} of {len(photos)} images could not be aligned.")


def _print(result: "PhotoResult", json: bool) -> None:
    if not len(result.boxes):
        say(f"{result.photo}: no face found.")
    found = result.alignment
    for box, points, confidence in zip(
        result.boxes.round(2), found.points.round(2), found.confidence
    ):
        if json:
            fields = {"box": box.tolist(), "points": points.tolist()}
            emit({"image": str(result.photo), **fields, "confidence": round(float(confidence), 4)})
        else:
            pairs = " ".join(f"{x:.2f},{y:.2f}" for x, y in points)
            print(
                shown(result.photo), ",".join(map(str, box)), pairs, f"{confidence:.4f}", sep="\t"
            )
