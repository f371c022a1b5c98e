"""Annotated images, split to refine compressed models on and to measure them."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import PRNGKeyArray

from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.data.crops import Crop
from esrjax.data.dataset import Dataset
from esrjax.geometry.metrics import mean_error
from esrjax.geometry.schemes import face_scheme
from esrjax.inference.alignment import align_crops
from esrjax.inference.locating import framed_for, in_order_of
from esrjax.learning.config import Config
from esrjax.training import preparation
from esrjax.training.mirroring import with_mirror_images
from esrjax.training.preparation import Examples
from esrjax.training.run import Run, host_rng
from esrjax.training.validation import hold_out, photo_keys, source_photos

logger = logging.getLogger(__name__)

_HELD_OUT = 0.2
_ENOUGH_UNSEEN = 30


@dataclass(frozen=True, eq=False)
class Trial:
    original: Model
    training: Examples
    held_out: Examples

    @classmethod
    def of(cls, model: Model, data: Dataset, *, key: PRNGKeyArray) -> Self:
        """Hold out photos that the model has not seen, where the data has enough of them."""
        rng = host_rng(key)
        data = framed_for(model, preparation.labelled(in_order_of(model, data)))
        examples, _, fingerprints = preparation.cut_examples(data, model.framing, rng)
        photos = source_photos(photo_keys(data, fingerprints))
        seen = np.isin(fingerprints, model.origin.photos.split())
        held = ~np.isin(photos, photos[seen])
        if not _ENOUGH_UNSEEN <= held.sum() <= len(held) / 2:
            held = hold_out(photos, _HELD_OUT, rng)
        if not held.any():
            raise InputError("refining needs 10 photos or more. Leave the data out.")
        if seen[held].any():
            logger.warning("The model was trained on these images, so its errors are flattering.")
        return cls(model, examples[~held], examples[held])

    def error(self, model: Model) -> float:
        """The mean error on the held-out records, in percent."""
        corner = tuple(model.framing.to_units(np.zeros(2)))
        crops = [
            Crop(pixels, corner, 1 / model.framing.box_pixels) for pixels in self.held_out.crops
        ]
        scheme = face_scheme(np.asarray(model.mean_shape))
        return mean_error(align_crops(model, crops).points, self.held_out.truth, scheme)

    def refined(self, small: Model, *, key: PRNGKeyArray) -> Model:
        from esrjax.shrinking.refinement import refine

        config, training = Config.recorded(self.original.origin.config), self.training
        scheme = face_scheme(np.asarray(small.mean_shape))
        if scheme and config.mirror is not False:
            training = with_mirror_images(training, np.array(scheme.mirror))
        run = Run.start(training, training[:0], small.framing, config, key, small, alone=True)
        return refine(small, self.original, run, key=key)
