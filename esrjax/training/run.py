"""The host's loop around `learning.update`, on however many devices there are."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jaxtyping import PRNGKeyArray

from esrjax import learning
from esrjax._base.arrays import known_mean
from esrjax._base.compilation import (
    AXIS,
    SPLIT,
    WHOLE,
    compile_for,
    mesh_of,
    on_each_device,
    padded_count,
)
from esrjax.cascade.model import Model
from esrjax.geometry.metrics import usual_errors
from esrjax.learning import Examples, Report, State
from esrjax.learning.config import Config
from esrjax.learning.fits import Fits, fit_examples
from esrjax.learning.regression import prepare_stage, read_features
from esrjax.learning.steps import Beginning, Steps, advance, begin, calibrate
from esrjax.learning.verdict import Verdict
from esrjax.training import cluster

_ROWS = "crops", "truth", "training", "held_out"


@dataclass(frozen=True, eq=False)
class Run:
    """This process's `examples`, everyone's `spread` over the devices, and the state."""

    examples: Examples
    spread: Examples
    state: State
    config: Config
    mesh: Mesh

    @classmethod
    def start(
        cls,
        examples: Examples,
        config: Config,
        key: PRNGKeyArray,
        *,
        alone: bool = False,
        rows: int | None = None,
        compile_stages: bool = True,
        **parts: Any,
    ) -> Self:
        """`alone` keeps to one device. The `parts` go to `learning.init`.

        With the `rows` of another run, its programs serve this one too.
        """
        mesh = mesh_of(tuple(jax.local_devices()[:1] if alone else jax.devices()))
        rows = rows or cluster.rows_per_process(padded_count(len(examples.crops)), mesh)
        filled: dict[str, Any] = {name: padded(getattr(examples, name), rows) for name in _ROWS}
        gaps, decoys = np.array([examples.has_gaps]), np.arange(len(examples.decoys))
        examples = replace(
            examples,
            **filled,
            decoys=examples.decoys[np.resize(decoys, padded_count(len(decoys)))],
            has_gaps=bool((gaps if alone else cluster.joined(gaps)).any()),
        )
        on_devices = {name: cluster.spread(getattr(examples, name), mesh) for name in _ROWS}
        spread = replace(examples.bare(), **on_devices, decoys=None, axis_name=AXIS)  # type: ignore[arg-type]
        steps = steps_on(mesh)
        if compile_stages:
            steps = replace(steps, begin=partial(_begin_once_all_is_compiled, mesh))
        state = learning.init(spread, config, key=key, steps=steps, **parts)
        return cls(examples, spread, state, config, mesh)

    def stages(self) -> Iterator[tuple[Self, Report]]:
        """Learn the stages that are left. Yields the run after each, and its report."""
        state, steps = self.state, steps_on(self.mesh)
        for _ in range(int(state.done), self.config.stages):
            state, report = learning.update(state, self.spread, self.config, steps=steps)
            yield replace(self, state=state), jax.device_get(report)

    def compile_finish(self, unseen: int = 0) -> None:
        """For another thread to call while the stages run. `finish` will get `unseen` more fits."""
        model = _abstract(self.state.as_model(self.examples.framing, self.config))
        steps: Any = steps_on(self.mesh)
        program = steps.fit.lower(model, self.examples.bare())
        fits = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((x.shape[0] + unseen, *x.shape[1:]), x.dtype),
            program.out_info,
        )
        with ThreadPoolExecutor(1) as pool:
            pool.submit(program.compile)
            steps.calibrate.lower(model, fits, Verdict(*np.zeros(2, "f4"))).compile()

    def own_state(self) -> State:
        """On the host, with the shapes of this process's examples."""
        shapes = cluster.local_rows(self.state.shapes)
        return replace(jax.device_get(replace(self.state, shapes=None, key=None)), shapes=shapes)  # type: ignore[arg-type]

    def held_out_errors(self) -> np.ndarray:
        held = self.examples.held_out
        fits = np.asarray(self.own_state().fits(self.config))
        return usual_errors(fits[held], self.examples.truth[held], self.examples.scheme)

    def verdict(self) -> Verdict:
        state = self.own_state()
        verdict = Verdict.of(state.fits(self.config), state.mean_shape, self.examples)
        return cluster.leaders(verdict) if self.mesh.is_multi_process else verdict

    def unseen_fits(self, teaching: np.ndarray) -> Fits:
        """For a fold: the fits of what it holds out, and of the other `teaching` rows it spares."""
        examples, state = self.examples, self.own_state()
        copies = padded(teaching, len(examples.crops)) & ~examples.training & ~examples.held_out
        model = state.as_model(examples.framing, self.config)
        both = replace(examples.bare(), training=copies | examples.held_out)
        fits = jax.device_get(steps_on(self.mesh).fit(model, both))
        fits = replace(fits, unseen=fits.trained, trained=fits.unseen)
        return jax.tree.map(lambda part: part[fits.held | fits.unseen], fits)

    def finish(self, verdict: Verdict, unseen: Fits | None = None) -> Model:
        """The model. Its heads are learnt from the first process's examples."""
        steps = steps_on(self.mesh)
        model = learning.finish(
            *(self.own_state(), self.examples, self.config),
            verdict=jax.tree.map(np.float32, verdict),
            unseen=unseen,
            # From the host, as `compile_finish` expects them.
            steps=replace(steps, fit=lambda *given: jax.device_get(steps.fit(*given))),
        )
        confidence, uncertainty = cluster.leaders((model.confidence, model.uncertainty))
        return jax.device_put(replace(model, confidence=confidence, uncertainty=uncertainty))


def validation_error(runs: Sequence[Run]) -> float:
    """Over the images that any of the runs holds out, in any process. NaN if there are none."""
    errors = np.concatenate([run.held_out_errors() for run in runs])
    return float(known_mean(cluster.joined(errors) if runs[0].mesh.is_multi_process else errors, 0))


def padded(array: np.ndarray, rows: int) -> np.ndarray:
    return (
        array
        if len(array) == rows
        else np.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1))
    )


def _abstract(arrays: Any, sharding: NamedSharding | None = None) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arrays)


def _begin_once_all_is_compiled(
    mesh: Mesh, examples: Examples, config: Config, given: Beginning
) -> State:
    """Compiling takes longer than the stages of most sets do, so the programs compile together."""
    steps: Any = steps_on(mesh)
    whole, split = (partial(_abstract, sharding=NamedSharding(mesh, s)) for s in (WHOLE, SPLIT))
    with ThreadPoolExecutor(4) as pool:

        def result_of(step: Any, *arguments: Any) -> Any:
            pool.submit((program := step.lower(*arguments)).compile)
            return program.out_info

        state = result_of(steps.begin, examples, config, given)
        state = replace(whole(state), shapes=split(state.shapes))
        probes = whole(result_of(steps.prepare, state, examples, config)[0])
        observations = split(result_of(steps.read, state, examples, probes))
        result_of(steps.advance, state, examples, config, probes, observations)
    return steps.begin(examples, config, given)


def _layout(given: State | Beginning) -> State:
    """Only the shapes are spread over the devices."""
    return State(SPLIT, *[WHOLE] * 6, given.channels, given.select)  # type: ignore[arg-type,call-arg]


@cache
def steps_on(mesh: Mesh) -> Steps:
    """The steps of learning, each run by every device on its own images."""

    def sharded_begin(examples: Examples, config: Config, given: Beginning) -> Any:
        return on_each_device(begin, mesh, (SPLIT, WHOLE, WHOLE), _layout(given))(
            examples, config, given
        )

    def sharded(
        step: Callable[..., Any], inputs: tuple[Any, ...], outputs: Callable[[State], Any]
    ) -> Any:
        def run(state: State, *rest: Any) -> Any:
            own = _layout(state)
            return on_each_device(step, mesh, (own, SPLIT, *inputs), outputs(own))(state, *rest)

        run.__name__ = step.__name__
        return run

    return Steps(
        compile_for("samples, once", sharded_begin),
        compile_for("samples", sharded(prepare_stage, (WHOLE,), lambda _: (WHOLE, SPLIT))),
        compile_for("crops", sharded(read_features, (WHOLE,), lambda _: SPLIT)),
        compile_for("samples", sharded(advance, (WHOLE, WHOLE, SPLIT), lambda own: (own, WHOLE))),
        compile_for("crops", fit_examples),
        compile_for("samples, once", calibrate),
    )
