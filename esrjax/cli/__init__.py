"""The command line. Commands import the library when they run, so that `--help` is quick."""

import gc
import sys

import typer

from esrjax._base.errors import InputError
from esrjax.cli import (
    align,
    compress,
    convert,
    demo,
    enroll,
    evaluate,
    export,
    forget,
    identify,
    info,
    track,
    train,
)
from esrjax.cli.common import report_to_stderr, say

_OBJECTS_BETWEEN_COLLECTIONS = 500_000

app = typer.Typer(
    help="Train and run landmark models by Explicit Shape Regression.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    train.train,
    evaluate.evaluate,
    align.align,
    track.track,
    convert.convert,
    compress.compress,
    export.export,
    info.info,
    enroll.enroll,
    identify.identify,
    forget.forget,
):
    app.command()(command)


def run() -> None:
    """`main`, as a whole process. Searching JAX's modules for garbage would take a third of it."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    try:
        with report_to_stderr():
            app(arguments, prog_name="esrjax")
    except (InputError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        say(f"Error: {error.filename}: {error.strerror}." if named else f"Error: {error}")  # type: ignore[union-attr]
        sys.exit(1)
