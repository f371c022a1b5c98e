"""A C function in the making: a row of loops over shared scratch space."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from esrjax.export.c.values import (
    Buffer,
    Scope,
    Shape,
    Value,
    c_type,
    indented,
    literals,
    loop_indices,
    loops,
)

ALIGNMENT = 64
_NUMBERS_A_LINE = 32


@dataclass
class Program:
    name: str
    arguments: list[Buffer] = field(default_factory=list)
    _kernels: list[str] = field(default_factory=list)
    _calls: list[str] = field(default_factory=list)
    _lives: dict[Buffer, list[int]] = field(default_factory=dict)
    _count: int = 0

    def buffer(self, shape: Shape, dtype: np.dtype, data: np.ndarray | None = None) -> Buffer:
        self._count += 1
        name = f"b{self._count}" if data is None else f"{self.name}_data{self._count}"
        return Buffer(name, np.dtype(dtype), math.prod(shape), data)

    def empty(self, shape: Shape, dtype: np.dtype) -> Value:
        return Value.of(self.buffer(shape, dtype), shape)

    def argument(self, name: str, shape: Shape, dtype: np.dtype) -> Value:
        self.arguments.append(Buffer(name, np.dtype(dtype), math.prod(shape)))
        return Value.of(self.arguments[-1], shape)

    def constant(self, data: np.ndarray) -> Value:
        if data.size == 1:
            return Value(data.shape, data.dtype, lambda *_: f"({literals(data)[0]})", cheap=True)
        return Value.of(self.buffer(data.shape, data.dtype, data), data.shape)

    def run(self, scope: Scope, lines: Sequence[str]) -> None:
        """Add a loop. As a function's arguments, its buffers are known not to overlap."""
        name, now = f"{self.name}_{len(self._kernels)}", len(self._calls)
        passed = [buffer for buffer in scope.used if buffer.data is None]
        parameters = ", ".join(f"{c_type(each.dtype)} *restrict {each.name}" for each in passed)
        self._kernels.append("\n".join([f"KERNEL {name}({parameters}) {{", *indented(lines), "}"]))
        self._calls.append(f"{name}({', '.join(each.name for each in passed)});")
        for buffer in scope.used:
            self._lives.setdefault(buffer, [now, now])[1] = now

    def write(self, target: Value, value: Value) -> None:
        scope, indices = Scope(), loop_indices(value.shape)
        assignment = f"{target.at(scope, indices)} = {value.at(scope, indices)};"
        if value.size:
            self.run(scope, loops(value.shape, scope.ending_in(assignment)))

    def copy(self, value: Value) -> Value:
        self.write(target := self.empty(value.shape, value.dtype), value)
        return target

    def stored(self, value: Value) -> Value:
        return value if value.is_contiguous() else self.copy(value)

    def reusable(self, value: Value) -> Value:
        return value if value.cheap else self.copy(value)

    @contextmanager
    def repeated(self, count: int, keeping: Sequence[Value]) -> Iterator[Value]:
        """What is added meanwhile runs `count` times, and fills `keeping`. Yields the turn."""
        start, turn = len(self._calls), self.buffer((), np.dtype("i4"))
        self._calls.append(f"for (*{turn.name} = 0; *{turn.name} < {count}; ++*{turn.name}) {{")
        filled = [each.place(Scope(), ())[0] for each in keeping if each.place]
        self._lives |= {buffer: [start, start] for buffer in (turn, *filled)}
        yield Value.of(turn, ())
        self._calls[start + 1 :] = [*indented(self._calls[start + 1 :]), "}"]
        for life in self._lives.values():
            if life[0] <= start <= life[1]:  # The next turn needs it too.
                life[1] = len(self._calls)

    def _layout(self) -> tuple[dict[Buffer, int], int]:
        """Each buffer's place in the scratch space, and that space's size. The largest go first."""

        def bytes_of(buffer: Buffer) -> int:
            return -(-buffer.size * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT

        own = [each for each in self._lives if each.data is None and each not in self.arguments]
        places: dict[Buffer, int] = {}
        for buffer in sorted(own, key=bytes_of, reverse=True):
            (first, last), place = self._lives[buffer], 0
            for other in sorted(places, key=places.__getitem__):
                meets = self._lives[other][0] <= last and first <= self._lives[other][1]
                if meets and places[other] < place + bytes_of(buffer):
                    place = max(place, places[other] + bytes_of(other))
            places[buffer] = place
        return places, max(place + bytes_of(buffer) for buffer, place in places.items())

    def source(self) -> str:
        """The data, the loops, `NAME_BYTES`, and `NAME(arguments..., scratch)`."""
        places, size = self._layout()
        parameters = "".join(f"{c_type(each.dtype)} *{each.name}, " for each in self.arguments)
        pointers = [
            f"{kind} *const {each.name} = ({kind} *)(void *)(scratch + {place});"
            for each, place in places.items()
            for kind in [c_type(each.dtype)]
        ]
        head = f"static void {self.name}({parameters}uint8_t *scratch) {{"
        function = "\n".join([head, *indented([*pointers, *self._calls]), "}"])
        arrays = [_array(each, each.data) for each in self._lives if each.data is not None]
        return "\n\n".join(
            [*arrays, *self._kernels, f"#define {self.name.upper()}_BYTES {size}", function]
        )


def _array(buffer: Buffer, data: np.ndarray) -> str:
    numbers = literals(data)
    rows = (numbers[at : at + _NUMBERS_A_LINE] for at in range(0, len(numbers), _NUMBERS_A_LINE))
    body = ",\n".join(map(",".join, rows))
    return f"static const {c_type(buffer.dtype)} {buffer.name}[{buffer.size}] = {{\n{body}}};"
