from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

import esrjax
from esrjax._base.errors import InputError
from esrjax._base.files import check_output, write_atomically
from esrjax.cli import common


def track(
    video: Annotated[Path, typer.Argument(help="A video file, or a camera's number from 0.")],
    model: common.ModelOption = None,
    box: Annotated[
        str | None, typer.Option(metavar="L,T,R,B", help="Follow what is here in the first frame.")
    ] = None,
    smallest: common.Smallest = None,
    detect_every: Annotated[
        int, typer.Option(min=1, help="Frames between looks for newcomers.")
    ] = 45,
    out: Annotated[Path | None, typer.Option(help="Write a .csv table of every frame.")] = None,
    format: Annotated[Literal["csv", "deeplabcut"], typer.Option(help="That of --out.")] = "csv",
    draw: Annotated[
        Path | None, typer.Option(help="Write an annotated video. Browsers play .webm and .mp4.")
    ] = None,
    lengths: common.Lengths = None,
    scale: common.Scale = None,
    pose: common.Pose = False,
    json: common.Json = False,
    force: common.Force = False,
) -> None:
    """Follow objects through a video. Prints frame, id, box, points and confidence for each."""
    from esrjax.data.video import read_camera, read_video, write_video
    from esrjax.inference.tracking.absences import absences
    from esrjax.reporting.drawing import write_on
    from esrjax.reporting.measurements import Measurements
    from esrjax.reporting.track_tables import deeplabcut_table, plain_table

    if out and out.suffix.lower() != ".csv":
        raise InputError(f"{out}: the table's name must end in .csv. For a video, use --draw.")
    for path in filter(None, (out, draw)):
        check_output(path, force=force, inputs=[video, *([model] if model else [])])
    tracker = esrjax.Tracker(common.open_model(model), detect_every=detect_every, smallest=smallest)
    measure = Measurements.of(tracker.model, lengths or (), scale, pose)
    is_camera = str(video).isdecimal() and not video.is_file()
    frames, rate = read_camera(int(str(video)[:9])) if is_camera else read_video(video)
    first_box, seen, kept, times = common.parse_box(box) if box else None, [], [], []
    if not box:
        common.name_borrowed_terms(tracker.model)
    # Ctrl-C is how a camera's recording ends.
    stopping = suppress(KeyboardInterrupt) if is_camera else nullcontext()
    with write_video(draw, rate) if draw else nullcontext() as write, stopping:
        for index, (frame, seconds) in enumerate(frames):
            found = tracker.update(frame, [first_box] if first_box and not index else None)
            if first_box and not (index or found):
                raise InputError(f"the model sees no object in the box {box} of the first frame.")
            seen.append([one.id for one in found])
            if out:
                times.append(seconds)
                kept.append(found)
            for one in found:
                fields = one.box, one, measure(one.points, one.uncertainty, {})
                common.print_landmarks(
                    {"frame": index, "id": one.id},
                    *fields,
                    json=json,
                    only_output=not (draw or out),
                )
                if write:
                    frame = esrjax.draw(frame, one.points, uncertainty=one.uncertainty)
                    write_on(frame, str(one.id), (int(one.box[0]), int(one.box[1])), size=0.8)
            if write:
                write(frame)
    if out and format == "csv":
        write_atomically(out, plain_table(kept, times, measure))
    elif out:
        write_atomically(out, deeplabcut_table(kept, tracker.model))
    for line in absences(seen):
        common.say(f"{video}: {line}")
