"""Gradient descent on canvases, as `init`, `update` and `finish`."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree import static
from jaxtyping import Array, Float, Int, PRNGKeyArray

from esrjax.detector.model import Detector
from esrjax.detector.network import Guesses, Network, cell_centres, guess, random_network
from esrjax.geometry.frames import as_complex
from esrjax.learning.descent import falling_rate
from esrjax.learning.detection.canvases import Spots, Views, anywhere, draw_views, paint
from esrjax.learning.detection.loss import CELLS, Targets, losses, targets_of
from esrjax.learning.detection.scenes import Scenes

_REMEMBERED = 512
_CANVASES_A_MISTAKE = 16


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Settings:
    """How to train a detector. The floats are pytree leaves.

    Attributes:
        steps: Of gradient descent, in all.
        rounds: The calls of `update` that share them.
        canvases: Views of the photos in each step.
        width: Channels in the network's layers.
        depth: Residual layers.
        learning_rate: The highest. It falls to zero by the last step.
        weight_decay: As a share of the learning rate.

    >>> learning.detection.Settings(steps=200).rounds
    10
    """

    steps: int = static(default=2500)
    rounds: int = static(default=10)
    canvases: int = static(default=16)
    width: int = static(default=32)
    depth: int = static(default=3)
    learning_rate: float = 0.02
    weight_decay: float = 0.02


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class State:
    """What `init` makes and `update` advances. It fits in `scan`.

    Attributes:
        network: With float weights.
        moments: The optimiser's state.
        mistakes: The latest places that were taken for objects, to be shown again.
        done: The number of rounds learnt.
        key: Each step's key is this with the step's number folded in.
    """

    network: Network
    moments: Any
    mistakes: Spots
    done: Int[Array, ""]
    key: PRNGKeyArray

    def __repr__(self) -> str:
        return f"State(done={self.done})"


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Report:
    """A round's mean losses for each canvas: of the scores, and of the frames."""

    score_loss: Float[Array, ""]
    frame_loss: Float[Array, ""]


def init(scenes: Scenes, settings: Settings, *, key: PRNGKeyArray) -> State:
    """A random network.

    Args:
        scenes: From `esrjax.scenes`.
        settings: Its floats may be traced.
        key: Decides all that is random, in every round.

    >>> learning.detection.init(scenes, settings, key=key).done.item()
    0
    """
    for_network, for_spots, for_steps = jax.random.split(key, 3)
    network = random_network(settings.width, settings.depth, scenes.search.colour, for_network)
    spots = anywhere(scenes, jax.random.uniform(for_spots, (4, _REMEMBERED), jnp.float32))
    return State(network, _optimiser(settings).init(network), spots, jnp.int32(0), for_steps)


def update(
    state: State, scenes: Scenes, settings: Settings, *, axis_name: str | None = None
) -> tuple[State, Report]:
    """One round of steps, each on fresh canvases.

    Args:
        state: From `init`, or from one of up to `settings.rounds` earlier updates.
        scenes: Those that `init` was given.
        settings: Likewise.
        axis_name: Under `shard_map`, the axis along which to share out the canvases.

    >>> detection = learning.detection
    >>> step = lambda state, _: detection.update(state, scenes, settings)
    >>> state = detection.init(scenes, settings, key=key)
    >>> state, reports = jax.lax.scan(step, state, length=settings.rounds)
    >>> bool(reports.score_loss[-1] < reports.score_loss[0])
    True
    """
    scenes, count = jax.tree.map(jnp.asarray, scenes), math.ceil(settings.steps / settings.rounds)
    numbers = state.done * count + jnp.arange(count, dtype=jnp.int32)
    state, each = jax.lax.scan(partial(_step, scenes, settings, axis_name), state, numbers)
    return replace(state, done=state.done + 1), Report(*each.mean(axis=0))


def finish(state: State, scenes: Scenes) -> Detector:
    """The detector, with 8-bit weights. `dataclasses.replace` puts it in a model.

    Args:
        state: After the last update.
        scenes: Those that `init` was given.

    >>> learning.detection.finish(learning.detection.init(scenes, settings, key=key), scenes)
    Detector(4 layers, 4,448 weights)
    """
    network = tuple(layer.quantised() for layer in state.network)
    return Detector(network, jnp.eye(2, 3, dtype=jnp.float32), scenes.search)


def _optimiser(settings: Settings) -> Any:
    """Muon (Jordan et al., 2024) for the kernels, and Adam for the rest."""
    import optax  # It takes a while to load, and aligning does not need it.

    rate = falling_rate(settings.learning_rate, settings.steps)
    return optax.contrib.muon(rate, beta=0.9, weight_decay=settings.weight_decay)


def _step(
    scenes: Scenes, settings: Settings, axis_name: str | None, state: State, number: Array
) -> tuple[State, Array]:
    devices = jax.lax.axis_size(axis_name) if axis_name else 1
    count = math.ceil(settings.canvases / devices)
    key = jax.random.fold_in(state.key, number)
    key = jax.random.fold_in(key, jax.lax.axis_index(axis_name) if axis_name else 0)
    keys = jax.random.split(key, 1 + count)
    views = draw_views(scenes, state.mistakes, count, keys[0])
    canvases = jax.vmap(partial(paint, scenes))(views, keys[1:])
    targets = jax.vmap(partial(targets_of, scenes))(views)

    def loss(network: Network) -> tuple[Array, tuple[Array, Guesses]]:
        guesses = guess(network, canvases)
        parts = losses(guesses, targets) / count
        return parts.sum(), (parts, guesses)

    slopes, (parts, guesses) = jax.grad(loss, has_aux=True)(state.network)
    alarms, spots = _worst_alarms(scenes, views, guesses, targets)
    if axis_name:
        slopes, parts = jax.lax.pmean((slopes, parts), axis_name)
        alarms, spots = jax.lax.all_gather((alarms, spots), axis_name, tiled=True)
    worst = jax.lax.top_k(alarms, max(len(alarms) // _CANVASES_A_MISTAKE, 1))[1]
    mistakes = jax.tree.map(
        lambda old, new: jnp.concatenate([old[len(worst) :], new[worst]]), state.mistakes, spots
    )
    changes, moments = _optimiser(settings).update(slopes, state.moments, state.network)
    network = jax.tree.map(jnp.add, state.network, changes)
    return replace(state, network=network, moments=moments, mistakes=mistakes), parts


def _worst_alarms(
    scenes: Scenes, views: Views, guesses: Guesses, targets: Targets
) -> tuple[Array, Spots]:
    """Each canvas's highest score for a cell of background, and where that is.

    A mistake that is shown again is not noted again, or an object that nobody labelled would be
    shown for ever.
    """
    wrong = targets.background & (scenes.searched[views.photo] & ~views.recalled)[:, None, None]
    scores = jnp.where(wrong, guesses.score, -jnp.inf).reshape(len(wrong), -1)
    places = as_complex(cell_centres(CELLS, CELLS)).ravel()[scores.argmax(axis=1)]
    step = jnp.clip(views.step, *(scenes.sizes[views.photo].T / scenes.search.span))
    return scores.max(axis=1), Spots(views.photo, views.to_photo(places), step)
