from typing import Annotated

import typer

import esrjax
from esrjax._base.errors import InputError
from esrjax.cli.common import (
    Cropped,
    GalleryPath,
    Json,
    ModelOption,
    OneBox,
    Photos,
    emit,
    open_model,
    parse_box,
    say,
    show,
    shown,
)


def identify(
    gallery: GalleryPath,
    paths: Photos,
    box: OneBox = None,
    cropped: Cropped = False,
    stranger_rate: Annotated[
        float | None, typer.Option(help="The share of strangers that may be named.")
    ] = None,
    model: ModelOption = None,
    json: Json = False,
) -> None:
    """Name the faces in photos. Prints a line for each: image, box, name and score."""
    from esrjax.data.images import images_in
    from esrjax.recognition.background import DEFAULT_STRANGER_RATE

    opened, photos = esrjax.Gallery(gallery, open_model(model)), images_in(paths, recursive=True)
    opened.roster()  # A fault of the gallery ends the command; one of a photo does not.
    one_box, failures = parse_box(box) if box else None, 0
    rate = DEFAULT_STRANGER_RATE if stranger_rate is None else stranger_rate
    for photo in photos:
        try:
            faces = opened.identify(photo, box=one_box, cropped=cropped, stranger_rate=rate)
        except InputError as error:
            say(f"Error: {error}")
            failures += 1
            continue
        if not faces:
            say(f"{photo}: no face found.")
        for face in faces:
            sides, score = [round(side, 2) for side in face.box], round(face.score, 4)
            if json:
                emit(
                    {"image": str(photo), "box": sides, "name": face.name, "score": score},
                    only_output=True,
                )
            else:
                name = "(unknown)" if face.name is None else shown(face.name)
                show(
                    shown(photo), ",".join(map(str, sides)), name, score, sep="\t", only_output=True
                )
    if failures:
        raise InputError(f"{failures} of {len(photos)} images could not be searched.")
