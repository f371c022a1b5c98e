"""Printing a JAX function as C, equation by equation."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

from esrjax._base.errors import InputError
from esrjax.export.c import moves, sums
from esrjax.export.c.program import Program
from esrjax.export.c.values import (
    Index,
    Indices,
    Scope,
    Value,
    c_type,
    flat,
    loop,
    loop_indices,
    loops,
)

_SMALL = (
    4096  # A value of no more elements is stored if it has several uses. Others go by barriers.
)
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|"}
_OPERATORS |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_FORMULAS = {name: f"{{0}} {operator} {{1}}" for name, operator in _OPERATORS.items()} | {
    "shift_right_logical": "(uint32_t){0} >> {1}",
    "neg": "-{0}",
    "abs": "fabsf({0})",
    "sqrt": "root({0})",
    "floor": "floored({0})",
    "exp": "expf({0})",
    "log": "logf({0})",
    "log1p": "log1pf({0})",
    "logistic": "1 / (1 + expf(-{0}))",
    "square": "{0} * {0}",
    "select_n": "{0} ? {2} : {1}",
}


def _elementwise(formula: str, program: Program, out: Any, *operands: Value, **_: Any) -> Value:
    spread = [moves.broadcast(program, x, out.shape, range(len(x.shape))) for x in operands]

    def at(scope: Scope, own: Indices) -> str:
        return scope.let(out.dtype, formula.format(*(x.at(scope, own) for x in spread)))

    return Value(out.shape, out.dtype, at)


def _extreme(name: str, program: Program, out: Any, *pair: Value) -> Value:
    kind = "float" if out.dtype.kind == "f" else "int32"
    # With the bound second, it is what NaN becomes.
    return _elementwise(
        f"{name}_{kind}({{0}}, {{1}})", program, out, *sorted(pair, key=lambda x: -x.size)
    )


def _converted(program: Program, out: Any, value: Value, **_: Any) -> Value:
    source = "widened({0})" if value.dtype == np.float16 else "{0}"
    formula = f"{source} != 0" if out.dtype == bool else f"({c_type(out.dtype)}){source}"
    if value.dtype == out.dtype:
        return value
    return Value(
        out.shape, out.dtype, _elementwise(formula, program, out, value).at, cheap=value.cheap
    )


def _power(program: Program, out: Any, value: Value, *, y: int) -> Value:
    product = " * ".join(["{0}"] * abs(y)) or "1"
    return _elementwise(product if y >= 0 else f"1 / ({product})", program, out, value)


def _iota(program: Program, out: Any, *, dimension: int, **_: Any) -> Value:
    return Value(
        out.shape, out.dtype, lambda s, own: s.let(out.dtype, str(own[dimension])), cheap=True
    )


def _argmax(program: Program, out: Any, value: Value, *, axes: Sequence[int], **_: Any) -> Value:
    (axis,), result, scope, own = (
        axes,
        program.empty(out.shape, out.dtype),
        Scope(),
        loop_indices(out.shape),
    )
    target, element = (
        result.at(scope, own),
        value.at(scope, [*own[:axis], Index.of("k"), *own[axis:]]),
    )
    step = f"if (k == 0 || {element} > best) best = {element}, {target} = k;"
    search = loop("k", value.shape[axis], scope.ending_in(step))
    program.run(scope, loops(out.shape, [f"{c_type(value.dtype)} best = 0;", *search]))
    return result


def _call(program: Program, out: Any, *operands: Value, **parameters: Any) -> list[Value]:
    return _interpret(program, parameters.get("call_jaxpr") or parameters["jaxpr"], operands)


def _scan(program: Program, equation: Any, operands: Sequence[Value]) -> list[Value]:
    """An operand with one more axis than the body's is scanned over, and so is such a result."""
    body, length = equation.params["jaxpr"], equation.params["length"]
    assert not equation.params["reverse"]
    carries = sum(a.aval.shape == b.shape for a, b in zip(equation.outvars, body.out_avals))
    whole = sum(a.shape == b.shape for a, b in zip(operands, body.in_avals))
    fixed = [program.reusable(each) for each in operands[: whole - carries]]
    carried = [program.copy(each) for each in operands[whole - carries : whole]]
    stacked = [
        program.empty(each.aval.shape, each.aval.dtype) for each in equation.outvars[carries:]
    ]
    scanned = [program.reusable(each) for each in operands[whole:]]
    with program.repeated(length, keeping=stacked) as turn:
        results = _interpret(
            program, body, [*fixed, *carried, *(moves.item(x, 0, turn) for x in scanned)]
        )
        for target, result in zip(stacked, results[carries:]):
            program.write(moves.item(target, 0, turn), result)
        for target, result in zip(carried, [program.copy(each) for each in results[:carries]]):
            program.write(target, result)
    return [*carried, *stacked]


_RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(_elementwise, formula) for name, formula in _FORMULAS.items()},
    **{name: partial(_extreme, name) for name in ("min", "max")},
    **dict.fromkeys(("jit", "custom_jvp_call", "custom_vjp_call"), _call),
    **dict.fromkeys(("reshape", "squeeze"), moves.reshape),
    "argmax": _argmax,
    "broadcast_in_dim": moves.broadcast_in_dim,
    "concatenate": moves.concatenate,
    "conv_general_dilated": sums.convolution,
    "convert_element_type": _converted,
    "dot_general": sums.dot_general,
    "dynamic_slice": moves.dynamic_slice,
    "gather": moves.gather,
    "integer_pow": _power,
    "iota": _iota,
    "pad": moves.pad,
    "reduce_sum": sums.reduce_sum,
    "scatter-add": moves.scatter_add,
    "slice": moves.slice_,
    "stack": moves.stack,
    "transpose": moves.transpose,
    "unstack": moves.unstack,
}


def _interpret(program: Program, closed: Any, operands: Sequence[Value]) -> list[Value]:
    jaxpr, uses = closed.jaxpr, defaultdict(list)
    values = dict(zip(jaxpr.invars, operands, strict=True))
    values |= {
        var: program.constant(np.asarray(x)) for var, x in zip(jaxpr.constvars, closed.consts)
    }
    for equation in jaxpr.eqns:
        for var in {var for var in equation.invars if isinstance(var, core.Var)}:
            uses[var].append(equation.primitive.name)

    def read(var: Any) -> Value:
        if isinstance(var, core.Literal):
            return program.constant(np.asarray(var.val, var.aval.dtype))  # type: ignore[attr-defined]
        return values[var]

    for equation in jaxpr.eqns:
        name, inputs = equation.primitive.name, list(map(read, equation.invars))
        if name == "optimization_barrier":  # It marks what is worth storing. Joining stores anyway.
            joined = [uses[var] == ["concatenate"] for var in equation.outvars]
            results = [x if skip else program.stored(x) for x, skip in zip(inputs, joined)]
        elif name == "scan":
            results = _scan(program, equation, inputs)
        elif name in _RULES:
            results = _RULES[name](program, equation.outvars[0].aval, *inputs, **equation.params)
        else:
            raise InputError(f"the C export cannot print JAX's primitive `{name}`.")
        for var, result in zip(
            equation.outvars, results if isinstance(results, list) else [results]
        ):
            shared = len(uses[var]) + (var in jaxpr.outvars) > 1 and result.size <= _SMALL
            values[var] = program.reusable(result) if shared else result
    return list(map(read, jaxpr.outvars))


def print_function(
    name: str, function: Callable[[Any, Any], Any], weights: Any, pixels: Any
) -> str:
    """C for `name(pixels, out, scratch)`, where `out` gets the results of `function` end to end.

    Args:
        name: That of the C function. `NAME_BYTES` is the size of its scratch space.
        function: Takes the `weights` and the pixels, and gives a pytree of float32 arrays.
        weights: A pytree of arrays, which become read-only data as they are.
        pixels: The shape and the type of the input.
    """
    with jax.enable_x64(False):
        traced = jax.make_jaxpr(function)(weights, pixels)
    jaxpr, _ = dce_jaxpr(traced.jaxpr, True, instantiate=True)
    program = Program(name)
    inputs = [program.constant(np.asarray(array)) for array in jax.tree.leaves(weights)]
    inputs.append(program.argument("pixels", pixels.shape, pixels.dtype))
    results, start = _interpret(program, core.ClosedJaxpr(jaxpr, traced.consts), inputs), 0
    out = program.argument("out", (sum(result.size for result in results),), np.dtype("f4"))
    for result in results:
        part = out.reindexed(result.shape, lambda _, own: [flat(own, result.shape) + start])  # noqa: B023
        program.write(part, result)
        start += result.size
    return program.source()
