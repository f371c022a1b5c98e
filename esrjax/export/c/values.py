"""Arrays as C sees them: functions from an index to an expression, which compose without copies."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

# Halves are only moved and widened, so their bits will do.
_TYPES = {"float32": "float", "float16": "uint16_t", "bool": "uint8_t"}
Shape = tuple[int, ...]


def c_type(dtype: np.dtype) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


def literals(array: np.ndarray) -> list[str]:
    if array.dtype == np.float32:
        names = {"inf": "HUGE_VALF", "-inf": "-HUGE_VALF", "nan": "NAN"}
        return [names.get(text := str(value)) or f"{text}f" for value in array.ravel()]
    whole = array.view(np.uint16) if array.dtype == np.float16 else array.astype(np.int64)
    return [f"{value}{'u' * (array.dtype == np.uint32)}" for value in whole.ravel().tolist()]


@dataclass(frozen=True, eq=False)
class Index:
    """A sum of multiples of C variables, and a constant."""

    terms: Mapping[str, int] = field(default_factory=dict)
    offset: int = 0

    @classmethod
    def of(cls, variable: str) -> Self:
        return cls({variable: 1})

    def __add__(self, other: "Index | int") -> "Index":
        if not isinstance(other, Index):
            return Index(self.terms, self.offset + int(other))
        terms = {name: self.terms.get(name, 0) + count for name, count in other.terms.items()}
        return Index({**self.terms, **terms}, self.offset + other.offset)

    def __mul__(self, factor: int) -> "Index":
        terms = {name: count * int(factor) for name, count in self.terms.items() if factor}
        return Index(terms, self.offset * int(factor))

    def __str__(self) -> str:
        parts = [name if count == 1 else f"{count} * {name}" for name, count in self.terms.items()]
        return " + ".join([*parts, str(self.offset)] if self.offset or not parts else parts)


Indices = Sequence[Index]
ZERO = Index()


def flat(indices: Indices, shape: Shape) -> Index:
    return sum((index * math.prod(shape[axis + 1 :]) for axis, index in enumerate(indices)), ZERO)


@dataclass(frozen=True, eq=False)
class Buffer:
    """Memory: a function's argument, read-only `data`, or else a part of the scratch space."""

    name: str
    dtype: np.dtype
    size: int
    data: np.ndarray | None = None


@dataclass
class Scope:
    """The statements of a loop's body. Each expression is computed once."""

    used: dict[Buffer, None] = field(default_factory=dict)
    places: list[tuple[Buffer, Index]] = field(default_factory=list)
    names: dict[tuple[str, str], str] = field(default_factory=dict)

    def let(self, dtype: np.dtype, expression: str) -> str:
        return self.names.setdefault((c_type(dtype), expression), f"t{len(self.names)}")

    def element(self, buffer: Buffer, index: Index) -> str:
        self.used[buffer] = None
        self.places.append((buffer, index))
        return f"{buffer.name}[{index}]"

    def ending_in(self, *statements: str) -> list[str]:
        """What has been named so far, and then the `statements`. The next body starts afresh."""
        lines = [f"const {kind} {name} = {text};" for (kind, text), name in self.names.items()]
        self.names.clear()
        return [*lines, *statements]


Reader = Callable[[Scope, Indices], str]
Placer = Callable[[Scope, Indices], tuple[Buffer, Index]]


@dataclass(frozen=True, eq=False)
class Value:
    """An array, of which `at` gives one element.

    A view of memory has a `place` too. A value is `cheap` if reading it again costs no more than
    storing it would.
    """

    shape: Shape
    dtype: np.dtype
    at: Reader
    place: Placer | None = None
    cheap: bool = False

    @classmethod
    def view(cls, shape: Shape, dtype: np.dtype, place: Placer) -> Self:
        def at(scope: Scope, indices: Indices) -> str:
            return scope.element(*place(scope, indices))

        return cls(shape, dtype, at, place, cheap=True)

    @classmethod
    def of(cls, buffer: Buffer, shape: Shape) -> Self:
        return cls.view(shape, buffer.dtype, lambda _, indices: (buffer, flat(indices, shape)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reindexed(
        self, shape: Sequence[int], source: Callable[[Scope, Indices], Indices]
    ) -> "Value":
        """The array whose element at some indices is this one's at their `source`."""
        shape, place = tuple(map(int, shape)), self.place
        if place:
            return Value.view(shape, self.dtype, lambda scope, i: place(scope, source(scope, i)))
        return Value(shape, self.dtype, lambda s, i: self.at(s, source(s, i)), cheap=self.cheap)

    def is_contiguous(self) -> bool:
        if not self.place:
            return False
        indices = loop_indices(self.shape)
        actual, wanted = self.place(Scope(), indices)[1], flat(indices, self.shape)
        return all(actual.terms.get(name) == count for name, count in wanted.terms.items())


def loop_indices(shape: Shape, letter: str = "i") -> list[Index]:
    return [Index.of(f"{letter}{axis}") if size > 1 else ZERO for axis, size in enumerate(shape)]


def loops(shape: Shape, body: Sequence[str], letter: str = "i") -> list[str]:
    """The `body` for each of the `loop_indices`."""
    for axis, size in reversed(list(enumerate(shape))):
        body = loop(f"{letter}{axis}", size, body) if size > 1 else body
    return list(body) if math.prod(shape) > 1 else ["{", *indented(body), "}"]


def loop(
    name: str, stop: object, body: Sequence[str], start: int = 0, step: object = 1
) -> list[str]:
    return [
        f"for (int {name} = {start}; {name} < {stop}; {name} += {step}) {{",
        *indented(body),
        "}",
    ]


def indented(lines: Sequence[str]) -> list[str]:
    return [f"  {line}" for line in lines]
