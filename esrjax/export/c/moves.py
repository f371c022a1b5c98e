"""The primitives that only move elements. Most become another way of indexing their operand."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from esrjax.export.c.program import Program
from esrjax.export.c.sums import other_axes, padded, placed
from esrjax.export.c.values import ZERO, Index, Indices, Scope, Value, flat, loop_indices, loops

_INT = np.dtype("i4")


def broadcast(program: Program, value: Value, shape: Sequence[int], axes: Sequence[int]) -> Value:
    value = program.reusable(value) if value.size < np.prod(shape) else value
    sizes = value.shape
    return value.reindexed(shape, lambda _, own: [own[a] * (n > 1) for a, n in zip(axes, sizes)])


def broadcast_in_dim(
    program: Program, out: Any, value: Value, *, broadcast_dimensions: Any, **_: Any
) -> Value:
    return broadcast(program, value, out.shape, broadcast_dimensions)


def reshape(program: Program, out: Any, value: Value, **_: Any) -> Value:
    before, after = ([a for a, n in enumerate(each.shape) if n != 1] for each in (value, out))
    if [value.shape[axis] for axis in before] == [out.shape[axis] for axis in after]:
        rank = len(value.shape)
        return value.reindexed(
            out.shape, lambda _, i: placed(rank, (before, [i[a] for a in after]))
        )
    value = program.stored(value)
    start = [ZERO] * (len(value.shape) - 1)
    return value.reindexed(out.shape, lambda _, own: [*start, flat(own, out.shape)])


def transpose(program: Program, out: Any, value: Value, *, permutation: Any) -> Value:
    return value.reindexed(out.shape, lambda _, own: placed(len(own), (permutation, own)))


def slice_(
    program: Program, out: Any, value: Value, *, start_indices: Any, strides: Any, **_: Any
) -> Value:
    steps = list(zip(strides or [1] * len(out.shape), start_indices))
    return value.reindexed(out.shape, lambda _, own: [i * a + b for i, (a, b) in zip(own, steps)])


def item(value: Value, axis: int, index: int | Value) -> Value:
    """`value` at one index along an axis."""

    def source(scope: Scope, own: Indices) -> Indices:
        at = (
            Index.of(scope.let(_INT, index.at(scope, ())))
            if isinstance(index, Value)
            else ZERO + index
        )
        return [*own[:axis], at, *own[axis:]]

    return value.reindexed(value.shape[:axis] + value.shape[axis + 1 :], source)


def unstack(program: Program, out: Any, value: Value, *, axis: int) -> list[Value]:
    return [item(value, axis, index) for index in range(value.shape[axis])]


def stack(program: Program, out: Any, *parts: Value, axis: int) -> Value:
    result = program.empty(out.shape, out.dtype)
    for index, part in enumerate(parts):
        program.write(item(result, axis, index), part)
    return result


def concatenate(program: Program, out: Any, *parts: Value, dimension: int) -> Value:
    result, start = program.empty(out.shape, out.dtype), [0] * len(out.shape)
    for part in parts:
        program.write(slice_(program, part, result, start_indices=start, strides=None), part)
        start[dimension] += part.shape[dimension]
    return result


def pad(program: Program, out: Any, value: Value, filler: Value, *, padding_config: Any) -> Value:
    assert all(min(low, high) >= 0 and not between for low, high, between in padding_config)
    return padded(program, value, filler, [margins[:2] for margins in padding_config])


def _clamped(scope: Scope, index: str, last: int) -> Index:
    """Every index that comes from data is kept in range, whatever it was promised to be."""
    return Index.of(scope.let(_INT, f"min_int32(max_int32({index}, 0), {last})"))


def dynamic_slice(program: Program, out: Any, value: Value, *starts: Value, **_: Any) -> Value:
    room = np.subtract(value.shape, out.shape).tolist()
    starts = tuple(map(program.reusable, starts))

    def source(scope: Scope, own: Indices) -> Indices:
        each = zip(own, starts, room)
        return [
            i + _clamped(scope, start.at(scope, ()), last) if last else i for i, start, last in each
        ]

    return value.reindexed(out.shape, source)


def _looked_up(
    scope: Scope, table: Value, batch: Indices, axes: Sequence[int], lasts: Sequence[int]
) -> tuple[Sequence[int], Indices]:
    places = (table.at(scope, [*batch, ZERO + column]) for column in range(len(axes)))
    return axes, [_clamped(scope, place, lasts[axis]) for axis, place in zip(axes, places)]


def gather(
    program: Program,
    out: Any,
    value: Value,
    table: Value,
    *,
    dimension_numbers: Any,
    slice_sizes: Any,
    **_: Any,
) -> Value:
    numbers, rank = dimension_numbers, len(value.shape)
    value = program.reusable(value) if value.size <= np.prod(out.shape) else value
    table = program.reusable(table)
    kept = other_axes(value, *numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    lasts = np.subtract(value.shape, slice_sizes).tolist()

    def at(scope: Scope, own: Indices) -> str:
        batch = [own[axis] for axis in other_axes(out, *numbers.offset_dims)]
        starts = placed(
            rank,
            _looked_up(scope, table, batch, numbers.start_index_map, lasts),
            (
                numbers.operand_batching_dims,
                [batch[a] for a in numbers.start_indices_batching_dims],
            ),
        )
        offsets = placed(rank, (kept, [own[axis] for axis in numbers.offset_dims]))
        return value.at(scope, [start + offset for start, offset in zip(starts, offsets)])

    return Value(out.shape, out.dtype, at)


def scatter_add(
    program: Program,
    out: Any,
    value: Value,
    table: Value,
    updates: Value,
    *,
    dimension_numbers: Any,
    **_: Any,
) -> Value:
    numbers, result, scope = dimension_numbers, program.copy(value), Scope()
    assert not numbers.update_window_dims
    own, lasts = loop_indices(updates.shape), [size - 1 for size in value.shape]
    place = placed(
        len(value.shape),
        _looked_up(scope, table, own, numbers.scatter_dims_to_operand_dims, lasts),
        (numbers.operand_batching_dims, [own[a] for a in numbers.scatter_indices_batching_dims]),
    )
    adding = f"{result.at(scope, place)} += {updates.at(scope, own)};"
    program.run(scope, loops(updates.shape, scope.ending_in(adding)))
    return result
