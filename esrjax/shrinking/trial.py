"""Annotated images, split to refine compressed models on and to measure them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import PRNGKeyArray

from esrjax._base.arrays import known_mean
from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.data.crops import Crop
from esrjax.data.dataset import Dataset
from esrjax.geometry.metrics import usual_errors
from esrjax.inference.fitting import align_crops
from esrjax.learning.config import Config
from esrjax.training.preparation import framed_for
from esrjax.training.run import Run
from esrjax.training.splitting import Split, split_data

_HELD_OUT = 0.2


@dataclass(frozen=True, eq=False)
class Trial:
    original: Model
    config: Config
    split: Split

    @classmethod
    def of(cls, model: Model, data: Dataset, *, key: PRNGKeyArray) -> Self:
        """Hold out photos that the model has not seen, where the data has enough of them."""
        framed = framed_for(model, data)
        config = Config.recorded(model.origin.config)
        config = config.replace(
            stages=model.stage_count, validation=_HELD_OUT, least_images=0, folds=0
        )
        config = config if model.scheme.mirror else config.replace(mirror=False)
        seen = model.origin.photos.split()
        split = split_data(*framed, model.framing, model.scheme, config, key=key, seen=seen)
        if not split.examples.held_out.any():
            raise InputError("refining needs 10 photos or more. Leave the data out.")
        return cls(model, config, split)

    def error(self, model: Model) -> float:
        """The mean error on the held-out records, in percent."""
        examples, corner = self.split.examples, tuple(model.framing.to_units(np.zeros(2)))
        held = examples.held_out
        crops = [
            Crop(pixels, corner, 1 / model.framing.box_pixels) for pixels in examples.crops[held]
        ]
        errors = usual_errors(align_crops(model, crops).points, examples.truth[held], model.scheme)
        return float(known_mean(errors, axis=0))

    def refined(self, small: Model, *, key: PRNGKeyArray) -> Model:
        from esrjax.shrinking.refinement import refine

        run = Run.start(
            self.split.examples, self.config, key, alone=True, compile_stages=False, like=small
        )
        return refine(small, self.original, run)
