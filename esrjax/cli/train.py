import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import esrjax
from esrjax._base.errors import InputError
from esrjax._base.files import check_output, shown_size
from esrjax.cli import common
from esrjax.cli.common import Force, Seed, dataset_files, say, start_jax

if TYPE_CHECKING:
    from esrjax.training.progress import Progress


def train(
    data: Annotated[
        list[Path],
        typer.Argument(
            help="Projects or annotation files. A later one's labels replace an earlier's."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    preset: common.Preset = "default",
    seed: Seed = 0,
    leaves: Annotated[
        Literal["dense", "pca", "sparse"] | None, typer.Option(help="How to store the leaves.")
    ] = None,
    mirror: Annotated[
        bool | None,
        typer.Option(help="The object's mirror image occurs too. By default the data decide."),
    ] = None,
    turn: Annotated[
        int | None,
        typer.Option(min=0, max=180, metavar="DEGREES", help="New photos may be turned this far."),
    ] = None,
    detector: Annotated[
        bool | None,
        typer.Option(help="Learn a detector. By default: if the object needs one, and is no face."),
    ] = None,
    validation: Annotated[float | None, typer.Option(help="Share of photos to hold out.")] = None,
    boxes: common.Boxes = None,
    category: common.Category = None,
    split: common.Split = None,
    y_up: common.YUp = False,
    curves: common.Curves = False,
    base: Annotated[
        Path | None, typer.Option("--from", help="Fine-tune this model, instead of starting anew.")
    ] = None,
    terms: Annotated[str, typer.Option(help="Terms of use, kept in the model.")] = "",
    landmarks: common.Landmarks = None,
    face_detector: Annotated[
        Literal["open", "research"], typer.Option(help="The bundled detector for a face model.")
    ] = "open",
    settings: common.Settings = None,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Join the cluster that JAX detects, such as Slurm's.")
    ] = False,
    coordinator: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Join the cluster of this first process."),
    ] = None,
    processes: Annotated[int | None, typer.Option(min=1, help="The cluster's size.")] = None,
    process_id: Annotated[
        int | None, typer.Option(min=0, help="This one's number, from 0.")
    ] = None,
    force: Force = False,
) -> None:
    """Train a landmark model. After an interruption, the same command resumes."""
    began = time.perf_counter()
    check_output(out, force=force, inputs=[base] if base else [])
    start_jax()
    import jax

    from esrjax.training.failure import save_trained

    options: dict[str, Any] = {"leaves": leaves, "mirror": mirror, "validation": validation}
    options |= {"turn": turn, "detector": detector}
    changes = common.changed_settings(settings, **options)
    config = esrjax.Config.preset(preset).replace(**changes).checked()
    if base and (preset != "default" or landmarks or changes.keys() - {"stages", "validation"}):
        raise InputError(
            "--from keeps the model's landmarks and settings, but for stages and validation."
        )
    if cluster or coordinator or processes or process_id is not None:
        _join(coordinator, processes, process_id)
    start = common.open_model(base) if base else None
    reading = {"category": category, "split": split, "y_up": y_up, "curves": curves}
    dataset = common.open_sets(data, start, landmarks, usual_split="train", **reading)
    check_output(out, force=force, inputs=dataset_files(dataset))
    with _progress() as (on_stage, on_round):
        shared: dict[str, Any] = {
            "key": jax.random.key(seed),
            "boxes": boxes,
            "terms": terms,
            "on_stage": on_stage,
        }
        if start:
            model = esrjax.fine_tune(start, dataset, **changes, **shared)
            save_trained(model, out)
        else:
            shared |= {"landmarks": landmarks, "face_detector": face_detector}
            model = esrjax.train(dataset, config, on_round=on_round, out=out, **shared)
    if model.origin.failure:
        raise InputError(f"training failed. {out} is fit only for `esrjax evaluate --worst`.")
    if jax.process_index() == 0:
        took = time.perf_counter() - began
        say(f"Wrote {out} ({shown_size(out.stat().st_size)}) in {took:.0f} s.")


def _join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    import jax

    try:
        # JAX's service has no password, so it listens only on the address that it was given.
        own = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator)
        jax.distributed.initialize(coordinator, processes, process_id, coordinator_bind_address=own)
    except ValueError as error:
        raise InputError(
            f"cannot join a cluster: {error} Give --coordinator, --processes and --process-id."
        ) from None


@contextmanager
def _progress() -> Iterator[tuple[Callable[["Progress"], None], Callable[[int, int], None]]]:
    """A bar on a terminal, and everywhere a line for each stage and each round of a detector."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training", total=None)
        times: dict[str, list[float]] = {}

        def tell(unit: str, done: int, total: int, detail: object = "") -> None:
            bar.update(task, completed=done, total=total)
            (finished := times.setdefault(unit, [])).append(time.perf_counter())
            line = f"{unit} {done} of {total}{detail}"
            if len(finished) > 1 and done < total:  # The first one compiles.
                pace = (finished[-1] - finished[0]) / (len(finished) - 1)
                left = pace * (total - done)
                line += f", {left:.0f} s left" if left < 120 else f", {left / 60:.0f} min left"
            say(line)

        yield lambda p: tell("Stage", p.stage, p.stages, p), partial(tell, "Detector: round")
