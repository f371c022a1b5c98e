"""A stage's linear term. It takes the broad trend, and leaves the ferns what is not linear."""

from dataclasses import dataclass, replace
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Float16, Real

from compress import mix, round_to_codes, to_half, weigh

NO_FLOOR = -1e4


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Linear:
    """An affine map of low rank with 8-bit weights, or with floats while they are being tuned.

    A coordinate that has a `floor` goes no lower, which makes it a rectified unit. Coordinates are
    near zero on average, and the weightiest come first, so the last ones can be cut off.
    """

    codes: Real[Array, "rank inputs"]
    scale: Float[Array, " rank"]
    bias: Float[Array, " rank"]
    basis: Float16[Array, "rank outputs"]
    floor: Float[Array, " rank"] | None = None

    @classmethod
    def encode(
        cls,
        weights: Float[Array, "rank inputs"],
        centre: Float[Array, " inputs"],
        intercept: Float[Array, " rank"],
        basis: Float[Array, "rank outputs"],
        floor: Float[Array, " rank"] | None = None,
    ) -> Self:
        """The map `x -> (weights @ (x - centre) + intercept) @ basis`, exact at `centre`."""
        codes, scale = round_to_codes(weights[:, None], bits=8)
        bias = intercept - jnp.matmul(codes[:, 0], centre, precision="highest") * scale
        return cls(codes[:, 0].astype(jnp.int8), scale, bias, to_half(basis), floor)

    def quantised(self) -> Self:
        """With 8-bit weights again. Rows keep their scale unless they have outgrown it."""
        growth = jnp.maximum(jnp.abs(self.codes.astype(jnp.float32)).max(axis=-1) / 127, 1)
        codes = jnp.round(self.codes / growth[..., None]).astype(jnp.int8)
        return replace(self, codes=codes, scale=self.scale * growth)

    def coordinates(self, inputs: Float[Array, " inputs"]) -> Float[Array, " rank"]:
        sums = weigh(inputs, self.codes) * self.scale + self.bias
        return sums if self.floor is None else jnp.maximum(sums, self.floor)

    def __call__(self, inputs: Float[Array, " inputs"]) -> Float[Array, " outputs"]:
        return mix(self.coordinates(inputs), self.basis)
