import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import esrjax
from esrjax.cli.common import DataPath, Force, Seed, dataset_files, say, start_jax
from esrjax.errors import InputError
from esrjax.files import check_output, shown_size

if TYPE_CHECKING:
    from esrjax.training.trainer import Progress


def train(
    data: DataPath,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    preset: Literal["paper", "fast", "default", "accurate"] = "default",
    seed: Seed = 0,
    leaves: Annotated[
        Literal["dense", "pca", "sparse"] | None, typer.Option(help="How to store the leaves.")
    ] = None,
    mirror: Annotated[
        bool | None, typer.Option(help="Add mirrored images. By default: if that is seen to help.")
    ] = None,
    validation: Annotated[float | None, typer.Option(help="Share of photos to hold out.")] = None,
    boxes: Annotated[
        Literal["given", "detector", "image"] | None,
        typer.Option(help="Frame by the given boxes, the face detector or the whole image."),
    ] = None,
    terms: Annotated[str, typer.Option(help="Terms of use, kept in the model.")] = "",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a setting of esrjax.Config."),
    ] = None,
    force: Force = False,
) -> None:
    """Train a landmark model."""
    began = time.perf_counter()
    check_output(out, force=force)
    start_jax()
    import jax

    options = {"leaves": leaves, "mirror": mirror, "validation": validation}
    changes = {name: value for name, value in options.items() if value is not None}
    config = esrjax.Config.preset(preset).replace(**changes | dict(map(_setting, settings or [])))
    config = config.checked()
    dataset = esrjax.load_dataset(data)
    check_output(out, force=force, inputs=dataset_files(data, dataset))
    with _progress(config.stages) as on_stage:
        model = esrjax.train(
            dataset, config, key=jax.random.key(seed), boxes=boxes, terms=terms, on_stage=on_stage
        )
    esrjax.save(model, out)
    say(f"Wrote {out} ({shown_size(out.stat().st_size)}) in {time.perf_counter() - began:.0f} s.")


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {text!r}.")
    try:
        return name, json.loads(value.lower().replace("none", "null"))
    except json.JSONDecodeError:
        return name, value


@contextmanager
def _progress(stages: int) -> Iterator[Callable[["Progress"], None]]:
    """A bar on a terminal, and everywhere a line for each stage."""
    from rich.console import Console
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    with Bar(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Training", total=stages)
        finished: list[float] = []

        def on_stage(progress: "Progress") -> None:
            bar.update(task, completed=progress.stage)
            finished.append(time.perf_counter())
            parts = [f"Stage {progress.stage} of {stages}"]
            if progress.validation_error is not None:
                parts.append(
                    f"validation error {progress.validation_error:.2f}% ({progress.normaliser})"
                )
            if len(finished) > 1 and progress.stage < stages:  # The first includes compilation.
                pace = (finished[-1] - finished[0]) / (len(finished) - 1)
                parts.append(f"{pace * (stages - progress.stage):.0f} s left")
            say(", ".join(parts))

        yield on_stage
