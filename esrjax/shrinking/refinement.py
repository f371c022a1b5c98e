"""Refining compressed leaves by gradient descent."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from compress import DenseTable, PcaTable, SparseTable, Table, mix, pack, to_half, unpack
from esrjax.cascade.model import Model
from esrjax.cascade.stage import Stage
from esrjax.learning import Examples, State
from esrjax.learning.config import Config
from esrjax.learning.regression import Observations, moved, normalised_targets
from esrjax.learning.state import Shapes
from esrjax.training.run import Run, steps_on

_STEPS = 200
_BATCH = 512
_CODE_RATE = 0.02  # Of the largest code.
_BASIS_RATE = 1e-3
# Leaves fitted to the labels alone would learn them by heart, as boosting's shrinkage is gone.
_LABEL_SHARE = 0.3


def refine(small: Model, original: Model, run: Run) -> Model:
    """Adjust each stage's codes and its basis or dictionary in turn, to lower the landmark error.

    The aim lies between the labels and where the `original` stage would put the landmarks. Each
    stage starts from what the refined ones before it left, and so mends their errors too.
    """
    state, steps, stages = run.state, steps_on(run.mesh), []
    examples = replace(run.spread, axis_name=None)
    for index in range(small.stage_count):
        stage = small.stage(index)
        state = replace(state, shapes=steps.prepare(state, run.spread, run.config)[1])
        observations = steps.read(state, run.spread, stage.probes)
        stage, shapes = _refine_stage(
            stage, original.stage(index), state, examples, run.config, observations
        )
        state = replace(state, shapes=shapes, done=state.done + 1)
        stages.append(stage)
    return replace(small, stages=jax.device_put(jax.tree.map(lambda *a: np.stack(a), *stages)))


@jax.jit
def _refine_stage(
    stage: Stage,
    original: Stage,
    state: State,
    examples: Examples,
    config: Config,
    observations: Observations,
) -> tuple[Stage, Shapes]:
    features, poses = observations
    features = features.reshape(-1, features.shape[-1])

    def respond(stage: Stage) -> tuple[Array, Array]:
        seen = jax.lax.map(stage.respond, features, batch_size=128)
        return seen.leaves, seen.step

    leaves, aims = respond(original)
    aims += _LABEL_SHARE * (normalised_targets(state, examples, config, poses) - aims)
    if stage.linear is not None:
        aims -= jax.vmap(stage.linear)(features)
    parameters, top, sum_rows, to_table = _relaxed(stage.leaves)

    def rounded(codes: Array) -> Array:
        # The gradient passes straight through the rounding.
        return codes + jax.lax.stop_gradient(jnp.clip(jnp.round(codes), -top, top) - codes)

    def landmark_error(parameters: tuple[Array, Array], batch: Array) -> Array:
        steps = jax.vmap(sum_rows, (None, None, 0))(
            rounded(parameters[0]), parameters[1], leaves[batch]
        )
        misses = (steps - aims[batch]).reshape(_BATCH, -1, 2)
        return 1e3 * jnp.sqrt(jnp.sum(misses**2, axis=2) + 1e-8).mean()

    optimiser = optax.adam(optax.cosine_decay_schedule(1.0, _STEPS))

    def step(carry: tuple[Any, Any], batch: Array) -> tuple[tuple[Any, Any], None]:
        (codes, basis), moments = carry
        (to_codes, to_basis), moments = optimiser.update(
            jax.grad(landmark_error)((codes, basis), batch), moments
        )
        return (
            (codes + _CODE_RATE * top * to_codes, basis + _BASIS_RATE * to_basis),
            moments,
        ), None

    population = examples.population(poses.shape[1])
    ranks = jax.random.randint(state.stage_key(4), (_STEPS, _BATCH), 0, population.counted.sum())
    batches = population.order[ranks]
    ((codes, basis), _), _ = jax.lax.scan(step, (parameters, optimiser.init(parameters)), batches)
    stage = replace(stage, leaves=to_table(jnp.round(rounded(codes)), to_half(basis)))
    return stage, moved(state.shapes, respond(stage)[1], poses)


def _relaxed(
    table: Table,
) -> tuple[tuple[Array, Array], int, Callable[..., Array], Callable[[Array, Array], Table]]:
    """A table's codes and basis as floats, its largest code, its sum in them, and the way back."""
    if isinstance(table, PcaTable):
        packed = table.codes
        return (
            (unpack(packed.words, packed.bits, packed.width), table.basis.astype(jnp.float32)),
            2 ** (packed.bits - 1) - 1,
            lambda codes, basis, rows: mix(
                DenseTable(codes * packed.scale[:, None, None]).sum_rows(rows), basis
            ),
            lambda codes, basis: PcaTable(replace(packed, words=pack(codes, packed.bits)), basis),
        )
    assert isinstance(table, SparseTable)
    atoms, scale = table.atoms, table.scale
    return (
        (table.codes.astype(jnp.float32), table.dictionary.astype(jnp.float32)),
        127,
        lambda codes, basis, rows: SparseTable(atoms, codes, scale, basis).sum_rows(rows),
        lambda codes, basis: SparseTable(atoms, codes.astype(jnp.int8), scale, basis),
    )
