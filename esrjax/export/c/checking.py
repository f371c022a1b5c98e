"""Comparing the exported C with JAX before it is written."""

import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from esrjax.cascade.model import Model
from esrjax.data.specimen import portrait
from esrjax.export.c.binding import Library, compiler
from esrjax.export.contract import check_against_jax, own_detector, refuse
from esrjax.export.likenesses import likenesses
from esrjax.geometry import frames
from esrjax.inference.finding import boxes_of, find

logger = logging.getLogger(__name__)

_CLEAR = 0.9  # The confidence of an object that rounding cannot lose.
_MOST_APART = 0.03  # In frame sizes.


def check_c(model: Model, sources: Mapping[str, str], name: str) -> None:
    if not compiler():
        logger.warning("There is no C compiler here, so the code was not run. CC can name one.")
        return
    framing = model.framing
    frame = frames.frames_at(frames.as_complex(framing.centre), framing.box_pixels)
    mean = framing.to_pixels(np.asarray(model.mean_shape))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        library = Library.built(sources, model.landmarks, Path(folder), "-O1", name=name)

    def run(crop: np.ndarray) -> list[np.ndarray]:
        # To follow the mean shape is to cut the whole crop again, as it is.
        (found,) = library.follow(crop, (boxes_of(model, frame, mean), mean, 0, 1))
        return [found["points"], found["confidence"], found["uncertainty"]]

    check_against_jax(model, run)
    if own_detector(model):
        _check_search(model, library)
    logger.info("The C was built and run, and agrees with JAX.")


def _check_search(model: Model, library: Library) -> None:
    image = (
        portrait() if model.scheme.is_face else likenesses(model, 1, np.random.default_rng(0))[0]
    )
    expected, found = find(model, image), library.align_all(image)["points"]
    clear = (expected.alignment.confidence > _CLEAR) & (expected.scores > 1)
    for points, size in zip(expected.alignment.points[clear], frames.sizes(expected.frames[clear])):
        if (
            np.linalg.norm(found - points, axis=2).mean(axis=1).min(initial=size)
            > _MOST_APART * size
        ):
            refuse("in what it finds in a photo")
