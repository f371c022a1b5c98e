"""The parts of learning that are compiled one by one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from esrjax.cascade.confidence import ConfidenceHead
from esrjax.cascade.model import Model
from esrjax.cascade.uncertainty import UncertaintyHead
from esrjax.features.channels import Channels
from esrjax.features.probes import Probes
from esrjax.geometry.metrics import usual_errors
from esrjax.learning import starts
from esrjax.learning.calibration import confidence_head
from esrjax.learning.config import Config
from esrjax.learning.examples import Examples
from esrjax.learning.fits import Fits, fit_examples
from esrjax.learning.population import Population
from esrjax.learning.regression import Observations, fit_stage, prepare_stage, read_features
from esrjax.learning.selection import Selection
from esrjax.learning.state import Shapes, State
from esrjax.learning.uncertainty import uncertainty_head
from esrjax.learning.verdict import Verdict

_REPRESENTATIVES = 5
_STARTS_KEY = 2**31 - 1  # No stage has this number.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Report:
    """Mean errors after a stage, in percent: between the pupils for faces, and else of the box.

    Attributes:
        training_error: On the images that the stage learnt from.
        validation_error: On those held out, as prediction would give it. NaN if there are none.
    """

    training_error: Float[Array, ""]
    validation_error: Float[Array, ""]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Beginning:
    """What `init` is given beside the examples. A model may lend its mean shape and its starts."""

    key: PRNGKeyArray
    lent: tuple[Array, Array] | None
    channels: Channels = jax.tree.static()
    select: Selection = jax.tree.static()


@jax.default_matmul_precision("highest")
def begin(examples: Examples, config: Config, given: Beginning) -> State:
    population = examples.population()
    truth = starts.complete(examples.truth, population) if examples.has_gaps else examples.truth
    if given.lent is None:
        mean, count = (
            starts.mean_shape(truth, population),
            max(_REPRESENTATIVES, config.test_starts),
        )
        test_starts = starts.representative_shapes(truth, mean, count, population)
    else:
        mean, test_starts = given.lent
    devices = jax.lax.axis_size(examples.axis_name) if examples.axis_name else 1
    each = starts.starts_per_image(len(truth) * devices, config)
    key = jax.random.fold_in(given.key, _STARTS_KEY)
    drawn = starts.training_starts(truth, mean, each, population, config, key)
    # The other images start as they would in prediction.
    usual = mean[None] if config.test_starts == 1 else test_starts[: config.test_starts]
    shapes = jnp.where(
        examples.training[:, None, None, None], drawn, jnp.resize(usual, drawn.shape[1:])[None]
    )
    zeros = jnp.int32(0), jnp.float32(0)
    state = State(shapes, mean, test_starts, None, *zeros, given.key, given.channels, given.select)  # type: ignore[arg-type]

    def first_stage(state: State, examples: Examples, config: Config) -> object:
        probes, _ = prepare_stage(state, examples, config)
        return fit_stage(state, examples, config, probes, read_features(state, examples, probes))[0]

    stage = jax.eval_shape(first_stage, state, examples, config)
    room = jax.tree.map(lambda array: jnp.zeros((config.stages, *array.shape), array.dtype), stage)
    return replace(state, stages=room)


def advance(
    state: State, examples: Examples, config: Config, probes: Probes, observations: Observations
) -> tuple[State, Report]:
    """Fit a stage, put it in its place, and measure the result."""
    stage, shapes = fit_stage(state, examples, config, probes, observations)
    stages = jax.tree.map(lambda room, new: room.at[state.done].set(new), state.stages, stage)
    state = replace(state, shapes=shapes, stages=stages, done=state.done + 1)
    errors = usual_errors(state.fits(config), examples.truth, examples.scheme)

    def mean_over(rows: Array) -> Array:
        return Population(rows & jnp.isfinite(errors), examples.axis_name).mean(errors[:, None])[0]

    return state, Report(mean_over(examples.training), mean_over(examples.held_out))


def calibrate(model: Model, fits: Fits, verdict: Verdict) -> tuple[ConfidenceHead, UncertaintyHead]:
    return confidence_head(model, fits, verdict), uncertainty_head(
        model, fits, key=jax.random.key(0)
    )


@dataclass(frozen=True)
class Steps:
    """The same functions for every caller. `esrjax.train` has them compiled for its devices."""

    begin: Callable[..., State]
    prepare: Callable[..., tuple[Probes, Shapes]]
    read: Callable[..., Observations]
    advance: Callable[..., tuple[State, Report]]
    fit: Callable[..., Fits]
    calibrate: Callable[..., tuple[ConfidenceHead, UncertaintyHead]]


PLAIN = Steps(
    *map(jax.jit, (begin, prepare_stage, read_features, advance, fit_examples, calibrate))
)
