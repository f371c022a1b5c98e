from functools import partial
from typing import Annotated, Literal

import typer

import esrjax
from esrjax._base.errors import InputError
from esrjax._base.files import check_output
from esrjax.cli.common import (
    Cropped,
    GalleryPath,
    ModelOption,
    OneBox,
    Photos,
    open_model,
    parse_box,
    say,
    show,
    shown,
)


def enroll(
    gallery: GalleryPath,
    paths: Photos,
    name: Annotated[str | None, typer.Option(help="The one person in all these photos.")] = None,
    names_from: Annotated[
        Literal["folder", "top-folder", "file", "file-with-number", "file-without-number"] | None,
        typer.Option(
            help="What names a person. Default: a photo's folder, unless that is in doubt."
        ),
    ] = None,
    box: OneBox = None,
    cropped: Cropped = False,
    model: ModelOption = None,
) -> None:
    """Add people's faces to a gallery, which is created if need be."""
    from esrjax.data.images import images_in
    from esrjax.recognition.enrolment import typical_likeness
    from esrjax.recognition.naming import people_of

    if name is not None and names_from:
        raise InputError("give --name or --names-from, not both.")
    check_output(gallery, force=True)
    photos, one_box = images_in(paths, recursive=True), parse_box(box) if box else None
    opened, failures = esrjax.Gallery(gallery, open_model(model)), 0
    likeness = partial(typical_likeness, opened.model, box=one_box, cropped=cropped)
    people = people_of(photos, names_from, paths, likeness) if name is None else {name: photos}
    for person, own in people.items():
        try:
            done = opened.enroll(person, own, boxes=[one_box] * len(own), cropped=cropped)
        except InputError as error:
            say(f"Error: {error}")
            failures += len(own)
            continue
        repeated = f", {done.repeated} there already" if done.repeated else ""
        show(f"{shown(person)}: {done.added} added{repeated}")
        failures += len(done.refused)
    if failures:
        raise InputError(f"{failures} of {len(photos)} photos were not enrolled.")
