"""The one exception that means "the input is at fault"."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, array or setting that cannot be used. The message names it and suggests the cure."""


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Put the name of a file or record in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def listed(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(value == choice for choice in choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
