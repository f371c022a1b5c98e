"""A short tour that needs no data."""

from pathlib import Path

import jax

from esrjax.data.images import write_image
from esrjax.drawing import sheet, tile
from esrjax.evaluation import evaluate
from esrjax.files import PathLike, prepare_folder
from esrjax.model_file import save
from esrjax.synthetic import generated_shapes
from esrjax.training.config import Config
from esrjax.training.trainer import train


def demo(out: PathLike = "esrjax-demo", *, force: bool = False) -> str:
    """Train on generated shapes, draw the result on new ones in `out`, and return a report."""
    model_path, picture = prepare_folder(Path(out), ["shapes.esr", "shapes.png"], force=force)
    model = train(generated_shapes(200), Config.preset("fast"), key=jax.random.key(0))
    save(model, model_path)
    test = generated_shapes(12, seed=1)
    scored = evaluate(model, test, normaliser="pixels")
    cases = zip(test.images, scored.errors, test.points, scored.result.points)
    write_image(picture, sheet([tile(i, f"{e:.2f} pixels", t, p) for i, e, t, p in cases]))
    return f"Mean error on new shapes: {scored.mean:.2f} pixels.\nWrote {model_path} and {picture}."
