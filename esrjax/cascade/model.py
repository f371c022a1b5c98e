"""A trained model."""

from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np
from jaxtyping import Array, Float

from esrjax._base.errors import InputError
from esrjax.cascade.confidence import ConfidenceHead
from esrjax.cascade.origin import Origin
from esrjax.cascade.stage import Stage
from esrjax.cascade.uncertainty import UncertaintyHead
from esrjax.detector.model import Detector
from esrjax.features.channels import Channels
from esrjax.geometry.framing import Framing
from esrjax.geometry.schemes import Scheme
from esrjax.geometry.similarity import Shape


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A landmark model, as an immutable pytree. Shapes are in box units.

    Attributes:
        mean_shape: Where a single start begins.
        starts: Representative shapes, for prediction from several starts.
        stages: The cascade. Each of its arrays has a leading axis of stages.
        confidence: What judges a fit.
        framing: How a box becomes a crop. This and the rest but the detector are static.
        channels: The feature extractor.
        default_starts: The starts that are used unless the caller says otherwise.
        detector: What finds the object in a photo, or None.
        scheme: The landmarks' names and mirror images, and a face's eyes.
        origin: The history and the terms of use.
        uncertainty: What tells each landmark's expected error. A model of format 1 has none.

    >>> esrjax.pretrained()
    Model(
      68 landmarks of a face, in a crop of 136 x 136 from given boxes
      8 stages of 20 ferns of depth 4, on 768 probes of Gradients(blurs=3, grey=False)
      leaves: PcaTable
      Detector(6 layers, 75,552 weights)
    )
    """

    mean_shape: Shape
    starts: Float[Array, "starts landmarks 2"]
    stages: Stage
    confidence: ConfidenceHead
    framing: Framing = jax.tree.static()
    channels: Channels = jax.tree.static()
    default_starts: int = jax.tree.static()
    detector: Detector | None = None
    scheme: Scheme = jax.tree.static(default=Scheme())
    origin: Origin = jax.tree.static(default=Origin())
    uncertainty: UncertaintyHead | None = None

    @property
    def landmarks(self) -> int:
        return self.mean_shape.shape[-2]

    @property
    def stage_count(self) -> int:
        return self.stages.ferns.threshold.shape[-3]

    @property
    def depth(self) -> int:
        return self.stages.ferns.threshold.shape[-2]

    @property
    def ferns_per_stage(self) -> int:
        return self.stages.ferns.threshold.shape[-1]

    @property
    def probes(self) -> int:
        return self.stages.probes.landmark.shape[-1]

    @property
    def reads_colour(self) -> bool:
        """Only a detector ever does."""
        return self.detector is not None and self.detector.search.colour

    def stage(self, index: int) -> Stage:
        return jax.tree.map(lambda stacked: stacked[index], self.stages)

    def after(self, event: str) -> Self:
        """A copy with another line of history."""
        return replace(self, origin=self.origin.after(event))

    def bare(self) -> Self:
        """A copy with only what `predict` needs: no detector, scheme or origin.

        JAX tells pytrees apart by their static parts. Bare models of one shape share their
        compiled programs, and can be stacked.
        """
        return replace(self, detector=None, scheme=Scheme(), origin=Origin())

    def __repr__(self) -> str:
        if getattr(self.mean_shape, "ndim", 0) < 2:  # `tree.map` can put anything in the leaves.
            return f"Model(mean_shape={self.mean_shape!r}, ...)"
        batch, framing = self.mean_shape.shape[:-2], self.framing
        lines = [
            *([f"a batch of shape {batch}"] if batch else []),
            f"{self.landmarks} landmarks{' of a face' * self.scheme.is_face}, in a crop of "
            f"{framing.width} x {framing.height} from {framing.boxes} boxes",
            f"{self.stage_count} stages of {self.ferns_per_stage} ferns of depth {self.depth}, "
            f"on {self.probes} probes of {self.channels}",
            f"leaves: {type(self.stages.leaves).__name__}",
            *([repr(self.detector)] if self.detector else []),
        ]
        return "Model(\n" + "".join(f"  {line}\n" for line in lines) + ")"


def truncate(model: Model, stages: int) -> Model:
    """The model's first stages alone, which are quicker and less accurate.

    Its confidence keeps the whole model's standard of a good fit, so it falls as stages go.

    Args:
        model: A trained model.
        stages: How many stages to keep.

    >>> esrjax.truncate(esrjax.pretrained(), 5).stage_count
    5
    """
    if not (isinstance(stages, int | np.integer) and 1 <= stages <= model.stage_count):
        raise InputError(f"stages must be from 1 to {model.stage_count} here, not {stages!r}.")
    first = jax.tree.map(lambda stacked: stacked[:stages], model.stages)
    return replace(model, stages=first).after(f"Cut to its first {stages} stages.")
