"""What a cascade learns from."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, UInt8

from esrjax.cascade.origin import Origin
from esrjax.geometry.framing import Framing
from esrjax.geometry.schemes import Scheme
from esrjax.learning.population import Population


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LabelledCrops:
    """Crops, and their true shapes in box units with NaN for a missing landmark."""

    crops: UInt8[Any, "images height width"]
    truth: Float[Any, "images landmarks 2"]

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, selection: Any) -> "LabelledCrops":
        return LabelledCrops(self.crops[selection], self.truth[selection])

    def __add__(self, other: "LabelledCrops") -> "LabelledCrops":
        return jax.tree.map(lambda *parts: np.concatenate(parts), self, other)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Examples:
    """A pytree of crops and shapes, as `esrjax.examples` makes it.

    Attributes:
        crops: One for each record, and for each mirrored or varied copy.
        truth: Their shapes in box units, with NaN for a missing landmark.
        training: The rows that teach. Every stage moves the others too.
        held_out: The rows that validate. Those that do neither are padding.
        decoys: Crops that miss the object, to learn confidence from.
        framing: How the crops were cut. This and the rest are static.
        scheme: What the landmarks are.
        has_gaps: Whether any landmark is missing.
        origin: What a model that is learnt from these inherits.
        axis_name: Under `shard_map`, the axis along which the rows are spread.
    """

    crops: UInt8[Any, "images height width"]
    truth: Float[Any, "images landmarks 2"]
    training: Bool[Any, " images"]
    held_out: Bool[Any, " images"]
    decoys: LabelledCrops
    framing: Framing = jax.tree.static()
    scheme: Scheme = jax.tree.static()
    has_gaps: bool = jax.tree.static()
    origin: Origin = jax.tree.static(default=Origin())
    axis_name: str | None = jax.tree.static(default=None)

    @classmethod
    def of(
        cls,
        training: LabelledCrops,
        held_out: LabelledCrops,
        framing: Framing,
        scheme: Scheme,
        decoys: LabelledCrops | None = None,
    ) -> Self:
        """The rows to train on, followed by those to hold out."""
        both = training + held_out
        teaches = np.arange(len(both)) < len(training)
        decoys = both[:0] if decoys is None else decoys
        has_gaps = bool(np.isnan(both.truth).any())
        return cls(both.crops, both.truth, teaches, ~teaches, decoys, framing, scheme, has_gaps)

    def population(self, starts: int = 1) -> Population:
        """The training rows, once for each of their starts."""
        return Population(jnp.repeat(self.training, starts), self.axis_name)

    def bare(self) -> Self:
        """Without the text, which would make each set compile anew."""
        return replace(self, scheme=self.scheme.bare(), origin=Origin())

    def __repr__(self) -> str:
        return f"Examples(crops={jnp.shape(self.crops)}, truth={jnp.shape(self.truth)})"
