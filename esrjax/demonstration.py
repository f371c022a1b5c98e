"""A short tour that needs no data."""

from pathlib import Path

import jax
import numpy as np

from esrjax._base.files import PathLike, prepare_folder, shown_size
from esrjax.data.images import write_image
from esrjax.data.specimen import portrait as portrait
from esrjax.inference.alignment import align, align_all
from esrjax.models.bundled import pretrained
from esrjax.models.file import save
from esrjax.reporting.drawing import draw
from esrjax.shrinking.search import compress


def demo(out: PathLike = "esrjax-demo", *, force: bool = False) -> str:
    """Align and draw a portrait, compress the bundled model, and return a report.

    Args:
        out: The folder for the picture and the small model.
        force: Whether to replace files that are there.

    >>> "68 landmarks" in esrjax.demo()
    True
    """
    picture, small_path = prepare_folder(Path(out), ["portrait.jpg", "small.esr"], force=force)
    model, photo = pretrained(), portrait()
    boxes, faces = align_all(model, photo)
    write_image(picture, draw(photo, faces.points, boxes))
    small, report = compress(model, key=jax.random.key(0))
    save(small, small_path)
    shift = np.linalg.norm(align(small, photo, boxes[0]).points - faces.points[0], axis=1).mean()
    return (
        f"Found {model.landmarks} landmarks with confidence {faces.confidence[0]:.2f}: {picture}\n"
        f"Compressed the model from {shown_size(report.size_before)} to "
        f"{shown_size(report.size_after)}, which moves them by {shift:.1f} pixels: {small_path}\n"
        f"{model.origin.terms}"
    )
