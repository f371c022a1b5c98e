"""Explicit Shape Regression (Cao, Wei, Wen and Sun, 2014), as `init`, `update` and `finish`."""

from collections.abc import Callable
from dataclasses import replace

import jax
from jax.core import Tracer
from jaxtyping import PRNGKeyArray

from esrjax._base.arrays import namespace
from esrjax._base.errors import InputError
from esrjax.cascade.model import Model
from esrjax.features.channels import Channels, Crop, FunctionChannels, Pixels, Planes
from esrjax.features.gradients import Gradients
from esrjax.learning.config import Config
from esrjax.learning.examples import Examples
from esrjax.learning.fits import Fits
from esrjax.learning.selection import Selection, Shortlist, most_correlated
from esrjax.learning.state import State
from esrjax.learning.steps import PLAIN, Beginning, Report, Steps
from esrjax.learning.verdict import Verdict

Extractor = Channels | Callable[[Crop], Planes]


def init(
    examples: Examples,
    config: Config,
    *,
    key: PRNGKeyArray,
    channels: Extractor | None = None,
    select: Selection | None = None,
    like: Model | None = None,
    steps: Steps = PLAIN,
) -> State:
    """Find the mean shape, and draw the starts of every example.

    Args:
        examples: From `esrjax.examples`.
        config: The settings. Its floats may be traced.
        key: Decides all that is random, in every stage.
        channels: The feature extractor: `Pixels()`, `Gradients(blurs)`, or your own function from
            a crop to uint8 planes. By default `config.blurs` chooses.
        select: The rule for pairs of probes: `most_correlated`, `Shortlist(length)`, or your own
            function like them. By default `config.shortlist` chooses.
        like: A model whose mean shape, starts and channels to use.
        steps: The parts, compiled in another way. `esrjax.train` spreads them over its devices.

    >>> learning.init(examples, config, key=key).done.item()
    0
    """
    config = config.checked()
    if channels is None:
        usual = Gradients(config.blurs) if config.blurs else Pixels()
        channels = usual if like is None else like.channels
    if not isinstance(channels, Channels):
        channels = FunctionChannels(channels)
    if select is None:
        select = Shortlist(config.shortlist) if config.shortlist else most_correlated
    lent = None if like is None else (like.mean_shape, like.starts)
    return steps.begin(examples.bare(), config, Beginning(key, lent, channels, select))


def update(
    state: State, examples: Examples, config: Config, *, steps: Steps = PLAIN
) -> tuple[State, Report]:
    """Learn one stage, and move every sample by it.

    The stage R minimises the sum of `|M (truth - shape) - R(image, shape)|` squared, where M takes
    the sample's shape to the frame of the mean (equation 3 of the paper).

    Args:
        state: From `init`, or from one of up to `config.stages` earlier updates.
        examples: Those that `init` was given.
        config: The settings. Its floats may be traced, and may change from stage to stage.
        steps: As for `init`.

    Returns:
        The next state and, apart from it, the errors that it has reached.

    >>> state = learning.init(examples, config, key=key)
    >>> step = lambda state, _: learning.update(state, examples, config)
    >>> state, reports = jax.lax.scan(step, state, length=config.stages)
    >>> bool(reports.validation_error[-1] < reports.validation_error[0])
    True
    """
    room = len(state.stages.probes.channel)
    if not isinstance(state.done, Tracer) and int(state.done) >= room:
        raise InputError(f"all {room} stages are learnt. Give `init` a config with more.")
    examples = examples.bare()
    probes, shapes = steps.prepare(state, examples, config)
    state = replace(state, shapes=shapes)
    return steps.advance(state, examples, config, probes, steps.read(state, examples, probes))


def finish(
    state: State,
    examples: Examples,
    config: Config,
    *,
    verdict: Verdict | None = None,
    unseen: Fits | None = None,
    steps: Steps = PLAIN,
) -> Model:
    """The model of the stages learnt so far, with its confidence and uncertainty.

    Args:
        state: After one update or more. Under a transformation, after `config.stages` of them.
        examples: Those that `init` was given.
        config: The settings, which the model records.
        verdict: How good the cascade is. By default the held-out examples decide.
        unseen: Fits by cross-validation, to stand in for those of held-out examples.
        steps: As for `init`.

    >>> state, _ = learning.update(learning.init(examples, config, key=key), examples, config)
    >>> learning.finish(state, examples, config).stage_count
    1
    """
    stages = state.stages
    if not isinstance(state.done, Tracer):
        if not (done := int(state.done)):
            raise InputError("no stage has been learnt. Call `update` first.")
        stages = jax.tree.map(lambda array: array[:done], stages)
    verdict = verdict or Verdict.of(state.fits(config), state.mean_shape, examples)
    model = replace(state, stages=stages).as_model(examples.framing, config)
    fits = steps.fit(model, examples.bare())
    if unseen is not None:
        fits = jax.tree.map(lambda *parts: namespace(*parts).concatenate(parts), fits, unseen)
    confidence, uncertainty = steps.calibrate(model, fits, verdict)
    return replace(
        model,
        confidence=confidence,
        uncertainty=uncertainty,
        scheme=examples.scheme,
        origin=replace(examples.origin, config=config.record()),
    )


def fit(
    examples: Examples,
    config: Config,
    *,
    key: PRNGKeyArray,
    channels: Extractor | None = None,
    select: Selection | None = None,
) -> Model:
    """`init`, every `update`, and `finish`. Use it under `jit`, and `vmap` over keys or settings.

    Args:
        examples: From `esrjax.examples`.
        config: The settings. Its floats may be traced.
        key: Decides all that is random.
        channels: The feature extractor, as for `init`.
        select: The rule for pairs of probes, as for `init`.

    >>> learning.fit(examples, config, key=key).landmarks
    7
    """
    state = init(examples, config, key=key, channels=channels, select=select)
    return finish(_all_stages(state, examples.bare(), config), examples, config)


@jax.jit
def _all_stages(state: State, examples: Examples, config: Config) -> State:
    return jax.lax.scan(lambda s, _: update(s, examples, config), state, length=config.stages)[0]
