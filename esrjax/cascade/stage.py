"""One stage of the cascade (equation 4 of the paper), shared by training, prediction and export."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from compress import Table
from esrjax.cascade.ferns import Ferns
from esrjax.cascade.linear import Linear
from esrjax.features.probes import FeatureMap, Probes
from esrjax.geometry.similarity import Pose, Shape, centred, fit_pose, invert, turn

# Puts deformations on the scale of pixel values, so that their weights quantise together.
_DEFORMATION_GAIN = 2000.0


def observe(
    probes: Probes, image: FeatureMap, shape: Shape, mean_shape: Shape
) -> tuple[Float[Array, " features"], Pose]:
    """The probes' values followed by the shape's deformation, and the shape's pose."""
    to_mean = jax.lax.optimization_barrier(fit_pose(shape, mean_shape))
    pose = jax.lax.optimization_barrier(invert(to_mean))
    deformation = turn(centred(shape), to_mean) - centred(mean_shape)
    features = [probes.read(image, shape, pose), _DEFORMATION_GAIN * deformation.ravel()]
    return jnp.concatenate(jax.lax.optimization_barrier(features)), pose


def move(shape: Shape, step: Float[Array, " coordinates"], pose: Pose) -> Shape:
    """Take a step that is given in the frame of the mean shape."""
    return shape + turn(step.reshape(-1, 2), pose)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Response:
    """What a stage saw and did."""

    features: Float[Array, " features"]
    leaves: Int[Array, " ferns"]
    step: Float[Array, " coordinates"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Stage:
    """Reads probes around a shape, and moves the shape by the sum of its ferns' leaves."""

    probes: Probes
    ferns: Ferns
    leaves: Table
    linear: Linear | None

    def __call__(
        self, image: FeatureMap, shape: Shape, mean_shape: Shape
    ) -> tuple[Shape, Response]:
        features, pose = observe(self.probes, image, shape, mean_shape)
        response = self.respond(features)
        return move(shape, response.step, pose), response

    def respond(self, features: Float[Array, " features"]) -> Response:
        leaves = jax.lax.optimization_barrier(self.ferns.leaves(features))
        step = self.leaves.sum_rows(leaves)
        if self.linear is not None:
            step = step + self.linear(features)
        return Response(features, leaves, step)
