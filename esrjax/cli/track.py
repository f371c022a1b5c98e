from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

import esrjax
from esrjax.cli.common import (
    Force,
    Json,
    ModelOption,
    Smallest,
    open_model,
    parse_box,
    print_landmarks,
    say,
)
from esrjax.files import check_output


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
    """Follow faces through a video. Prints frame, id, box, points and confidence for each."""
    from esrjax.data.video import read_video, write_video
    from esrjax.drawing import write_on

    if draw:
        check_output(draw, force=force, inputs=[video, *([model] if model else [])])
    tracker = esrjax.Tracker(open_model(model), detect_every=detect_every, smallest=smallest)
    frames, rate = read_video(video)
    seen = 0
    with write_video(draw, rate) if draw else nullcontext() as write:
        for index, frame in enumerate(frames):
            for face in tracker.update(frame, [parse_box(box)] if box and not index else None):
                seen += 1
                label = {"frame": index, "id": face.id}
                print_landmarks(label, face.box, face.points, face.confidence, json=json)
                if write:
                    frame = esrjax.draw(frame, face.points)
                    write_on(frame, str(face.id), (int(face.box[0]), int(face.box[1])), size=0.8)
            if write:
                write(frame)
    if not seen:
        say(f"{video}: nothing found.")
