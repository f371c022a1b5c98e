"""Repeating an update until it stops helping."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array


def iterate[State](
    update: Callable[[State], State],
    loss: Callable[[State], Array],
    state: State,
    *,
    limit: int,
    tolerance: float | Array | None,
    check_every: int,
    least: int = 0,
) -> State:
    """Update `limit` times, or until the loss changes by less than the share `tolerance`.

    Under `vmap`, each problem stops by its own change.
    """

    def run(state: State, steps: int | Array) -> State:
        return jax.lax.fori_loop(0, steps, lambda _, state: update(state), state)

    if tolerance is None:
        return run(state, limit)

    def unsettled(carry: tuple[State, Array, Array, Array]) -> Array:
        _, done, before, now = carry
        return (done < limit) & (
            (done <= max(least, check_every)) | (abs(before - now) > tolerance * abs(now))
        )

    def advance(carry: tuple[State, Array, Array, Array]) -> tuple[State, Array, Array, Array]:
        state, done, _, now = carry
        state = run(state, jnp.minimum(check_every, limit - done))
        return state, done + check_every, now, loss(state)

    start = state, jnp.int32(0), jnp.float32(0), jnp.float32(0)
    return jax.lax.while_loop(unsettled, advance, start)[0]
