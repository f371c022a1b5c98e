from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

import esrjax
from esrjax._base.errors import InputError
from esrjax._base.files import check_output
from esrjax.cli.common import (
    Force,
    Json,
    ModelOption,
    Smallest,
    name_borrowed_terms,
    open_model,
    parse_box,
    print_landmarks,
    say,
)


def track(
    video: Annotated[Path, typer.Argument(help="A video file.")],
    model: ModelOption = None,
    box: Annotated[
        str | None, typer.Option(metavar="L,T,R,B", help="Follow what is here in the first frame.")
    ] = None,
    smallest: Smallest = None,
    detect_every: Annotated[
        int, typer.Option(min=1, help="Frames between looks for newcomers.")
    ] = 45,
    draw: Annotated[Path | None, typer.Option(help="Write an annotated video here.")] = None,
    json: Json = False,
    force: Force = False,
) -> None:
    """Follow objects through a video. Prints frame, id, box, points and confidence for each."""
    from esrjax.data.video import read_video, write_video
    from esrjax.inference.tracking.absences import absences
    from esrjax.reporting.drawing import write_on

    if draw:
        check_output(draw, force=force, inputs=[video, *([model] if model else [])])
    tracker = esrjax.Tracker(open_model(model), detect_every=detect_every, smallest=smallest)
    frames, rate = read_video(video)
    first_box, seen = parse_box(box) if box else None, []
    if not box:
        name_borrowed_terms(tracker.model)
    with write_video(draw, rate) if draw else nullcontext() as write:
        for index, frame in enumerate(frames):
            found = tracker.update(frame, [first_box] if first_box and not index else None)
            if first_box and not (index or found):
                raise InputError(f"the model sees no object in the box {box} of the first frame.")
            seen.append([face.id for face in found])
            for face in found:
                fields = {"frame": index, "id": face.id}, face.box, face.points, face.confidence
                print_landmarks(*fields, json=json, only_output=not draw)
                if write:
                    frame = esrjax.draw(frame, face.points)
                    write_on(frame, str(face.id), (int(face.box[0]), int(face.box[1])), size=0.8)
            if write:
                write(frame)
    for line in absences(seen):
        say(f"{video}: {line}")
