"""What a model's landmarks are: their names, their mirror images, and a face's parts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from esrjax.geometry.symmetry import asymmetry


@dataclass(frozen=True)
class Scheme:
    """Recorded once, when a model is trained.

    Attributes:
        names: Each landmark's name, or none at all.
        mirror: The landmark that each becomes in a mirror, or none if the object has no symmetry.
        is_face: Whether they are iBUG's 68 points of a face, or some of those.
        numbers: If they were chosen from a larger set, the number of each in that set.
    """

    names: tuple[str, ...] = ()
    mirror: tuple[int, ...] = ()
    is_face: bool = False
    numbers: tuple[int, ...] = ()

    @property
    def noun(self) -> str:
        return "face" if self.is_face else "object"

    def places_of(self, numbers: Iterable[int]) -> tuple[int, ...]:
        """Where those of a face's 68 landmarks are that this scheme has."""
        own = self.numbers or range(68 * self.is_face)
        return tuple(own.index(number) for number in numbers if number in own)

    @property
    def eyes(self) -> tuple[tuple[int, ...], ...]:
        """The landmarks of each eye, left in the image first, or nothing unless both have some."""
        eyes = self.places_of(range(36, 42)), self.places_of(range(42, 48))
        return eyes if self.is_face and all(eyes) else ()

    @property
    def outer_corners(self) -> tuple[int, ...]:
        return self.places_of((36, 45))

    def bare(self) -> "Scheme":
        """Only what an error's measure depends on, so that data sets can share a program."""
        return Scheme(is_face=True, numbers=self.numbers) if self.eyes else Scheme()

    def part(self, chosen: Sequence[int]) -> Self:
        """The scheme of some of the landmarks. It has a mirror if each one's partner is chosen."""
        partners = [self.mirror[index] for index in chosen] if self.mirror else []
        return replace(
            self,
            names=tuple(self.names[index] for index in chosen) if self.names else (),
            mirror=tuple(map(chosen.index, partners)) if {*partners} <= {*chosen} else (),
            numbers=tuple(self.numbers[index] if self.numbers else index for index in chosen),
        )


def _reversed_runs(*runs: tuple[int, int]) -> tuple[int, ...]:
    return tuple(index for high, low in runs for index in range(high, low - 1, -1))


IBUG_68 = Scheme(
    is_face=True,
    mirror=(
        *_reversed_runs((16, 0), (26, 17)),  # Jaw and brows.
        *(27, 28, 29, 30, 35, 34, 33, 32, 31),  # Nose.
        *_reversed_runs((45, 42), (47, 46), (39, 36), (41, 40)),  # Eyes.
        *_reversed_runs((54, 48), (59, 55), (64, 60), (67, 65)),  # Lips.
    ),
)

# Room for a set of faces that all look to one side.
_MOST_ASYMMETRY = 0.4


def guess_scheme(shape: np.ndarray, names: Sequence[str] = ()) -> Scheme:
    """The scheme that a typical shape follows. Not every 68 points are a face."""
    is_face = len(shape) == 68 and asymmetry(shape, IBUG_68.mirror) < _MOST_ASYMMETRY
    return replace(IBUG_68 if is_face else Scheme(), names=tuple(names))
