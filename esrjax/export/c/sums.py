"""Sums, products of matrices and convolutions, in loops that vectorise without `-ffast-math`."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from esrjax.export.c.program import Program
from esrjax.export.c.values import (
    ZERO,
    Index,
    Indices,
    Scope,
    Shape,
    Value,
    c_type,
    loop,
    loop_indices,
    loops,
)

Term = Callable[[Scope, Indices, Indices], str]

_SHORT = 4  # A sum of no more terms is written out.
_LANES = 64
_WIDE = 8
_PIXELS = 4  # With up to three vectors of sums for each, sixteen registers are just enough.


def summed(program: Program, shape: Shape, over: Shape, dtype: np.dtype, term: Term) -> Value:
    """For each index of `shape`, the sum of a `term` over each index of `over`."""
    if math.prod(over) <= _SHORT:

        def at(scope: Scope, indices: Indices) -> str:
            terms = (term(scope, indices, [ZERO + k for k in each]) for each in np.ndindex(over))
            return scope.let(dtype, " + ".join(terms))

        return Value(shape, dtype, at)
    out, scope, kind = program.empty(shape, dtype), Scope(), c_type(dtype)
    own, summing = loop_indices(shape), loop_indices(over, "k")
    target, added = out.at(scope, own), term(scope, own, summing)
    _, largest = max(scope.places[1:] or scope.places, key=lambda place: place[0].size)
    along_memory = largest.terms.get(f"k{len(over) - 1}") == 1
    if shape and shape[-1] >= _WIDE and not along_memory:
        last = f"i{len(shape) - 1}", shape[-1]
        adding = loops(over, loop(*last, scope.ending_in(f"{target} += {added};")), "k")
        program.run(scope, loops(shape[:-1], [*loop(*last, [f"{target} = 0;"]), *adding]))
        return out
    # A compiler may not reorder one sum, but can keep many partial ones side by side.
    whole, lane, inner = over[-1] // _LANES * _LANES, Index.of("lane"), f"k{len(over) - 1}"
    adding = loop(inner, over[-1], scope.ending_in(f"sum += {added};"), whole) * (whole < over[-1])
    before, after = [f"{kind} sum = 0;"], [f"{target} = sum;"]
    if whole:
        added = term(scope, own, [*summing[:-1], summing[-1] + lane])
        lanes = loop("lane", _LANES, scope.ending_in(f"sums[lane] += {added};"))
        adding = loop(inner, whole, lanes, step=_LANES) + adding
        before.append(f"{kind} sums[{_LANES}] = {{0}};")
        halves = [loop("lane", n, [f"sums[lane] += sums[lane + {n}];"]) for n in (32, 16, 8)]
        after[:0] = [*chain(*halves), *loop("lane", 8, ["sum += sums[lane];"])]
    program.run(scope, loops(shape, [*before, *loops(over[:-1], adding, "k"), *after]))
    return out


def placed(rank: int, *parts: tuple[Sequence[int], Indices]) -> list[Index]:
    """Indices in the order of their axes, from pairs of axes and indices."""
    by_axis = {axis: index for axes, indices in parts for axis, index in zip(axes, indices)}
    return [by_axis.get(axis, ZERO) for axis in range(rank)]


def other_axes(value: Value, *taken: int) -> list[int]:
    return [axis for axis in range(len(value.shape)) if axis not in taken]


def reduce_sum(program: Program, out: Any, value: Value, *, axes: Sequence[int], **_: Any) -> Value:
    def term(scope: Scope, own: Indices, summing: Indices) -> str:
        parts = (other_axes(value, *axes), own), (axes, summing)
        return value.at(scope, placed(len(value.shape), *parts))

    return summed(program, out.shape, tuple(value.shape[axis] for axis in axes), out.dtype, term)


def dot_general(
    program: Program, out: Any, *pair: Value, dimension_numbers: Any, **_: Any
) -> Value:
    contracted, batched = dimension_numbers
    free = [other_axes(each, *c, *b) for each, c, b in zip(pair, contracted, batched)]
    over = tuple(pair[0].shape[axis] for axis in contracted[0])
    terms = math.prod(out.shape) * math.prod(over)
    operands = [program.reusable(each) if each.size < terms else each for each in pair]

    def term(scope: Scope, own: Indices, summing: Indices) -> str:
        batch, rest = own[: len(batched[0])], own[len(batched[0]) :]
        sides = zip(operands, contracted, batched, free, (rest, rest[len(free[0]) :]))
        return " * ".join(
            each.at(scope, placed(len(each.shape), (c, summing), (b, batch), (f, indices)))
            for each, c, b, f, indices in sides
        )

    return summed(program, out.shape, over, out.dtype, term)


def padded(
    program: Program, value: Value, filler: Value, margins: Sequence[Sequence[int]]
) -> Value:
    shape = tuple(int(size + low + high) for size, (low, high) in zip(value.shape, margins))
    out = program.copy(filler.reindexed(shape, lambda *_: ()))
    inside = out.reindexed(value.shape, lambda _, own: [i + m[0] for i, m in zip(own, margins)])
    program.write(inside, value)
    return out


def convolution(
    program: Program,
    out: Any,
    cells: Value,
    kernel: Value,
    *,
    window_strides: Any,
    padding: Any,
    **_: Any,
) -> Value:
    """Of NHWC by HWIO, as the detector has it. A few pixels share each weight that is read."""
    cells = padded(program, cells, program.constant(np.zeros((), "f4")), [(0, 0), *padding, (0, 0)])
    kernel, result, scope = program.stored(kernel), program.empty(out.shape, out.dtype), Scope()
    (down, across), (high, wide, channels, outputs) = window_strides, kernel.shape
    vector = f"floats{next(size for size in (16, 8, 4, 1) if outputs % size == 0)}"
    image, row = loop_indices(out.shape[:2])
    x, p, dy, tap = map(Index.of, ("x", "p", "dy", "tap"))
    own = Index({"o": 1, "v * LANES": 1})

    def each_sum(statement: str) -> list[str]:
        return ["UNROLLED", *loop("p", _PIXELS, ["UNROLLED", *loop("v", "VECTORS", [statement])])]

    # The taps of a kernel's row lie end to end, and so do the cells under them.
    weights = f"*({vector} *)&{kernel.at(scope, [dy, ZERO, tap, own])}"
    cell = cells.at(scope, [image, row * down + dy, (x + p) * across, tap])
    body = [
        f"{vector} sums[{_PIXELS}][VECTORS];",
        "memset(sums, 0, sizeof sums);",
        *loop(
            "dy", high, loop("tap", wide * channels, each_sum(f"sums[p][v] += {weights} * {cell};"))
        ),
        *each_sum(f"*({vector} *)&{result.at(scope, [image, row, x + p, own])} = sums[p][v];"),
    ]
    assert out.shape[2] % _PIXELS == 0
    rows = loop("o", outputs, loop("x", out.shape[2], body, step=_PIXELS), step="VECTORS * LANES")
    sizes = (
        f"enum {{ LANES = sizeof({vector}) / sizeof(float), ALL = {outputs} / LANES, "
        "VECTORS = ALL % 3 ? 2 - ALL % 2 : 3 };"
    )
    program.run(scope, [sizes, *loops(out.shape[:2], rows)])
    return result
