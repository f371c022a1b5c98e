"""Putting the landmarks of records that each name their own into one order."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher

from esrjax._base.errors import InputError
from esrjax.data.dataset import MAX_LANDMARKS
from esrjax.data.paths import folded

Names = tuple[str, ...]


def _number(name: str) -> int | None:
    return int(name) if re.fullmatch(r"[0-9]{1,9}", name) else None


def name_key(name: str) -> str:
    """The same for `Left eye` and `left_eye`, and for `07` and `7`."""
    number = _number(name := folded(name))
    return re.sub(r"[\s_]+", " ", name) if number is None else str(number)


def in_order(names: Collection[str]) -> list[str]:
    """Numbers by their value, and anything else as it is."""
    numbered = all(_number(name) is not None for name in names)
    return sorted(names, key=int) if numbered else list(names)


def worth_keeping(names: Sequence[str]) -> Names:
    """Numbers that only count the landmarks are no names."""
    numbers = [_number(name or "0") for name in names]
    counting = any(numbers == [*range(first, first + len(names))] for first in (0, 1))
    return () if counting else tuple(names)


def common_order(
    uses: Mapping[Names, Sequence[str]], declared: Sequence[str] = ()
) -> tuple[list[str], dict[Names, list[int]]]:
    """All the names, and where each record's own go among them.

    `uses` gives the labels of the records that have each sequence of names. The order is the
    `declared` one, or else that of the fullest record.
    """
    spellings = dict.fromkeys([*declared, *(name for own in uses for name in own)])
    if len(spellings) > 2 * MAX_LANDMARKS:
        raise InputError(f"there are more landmark names than the limit of {MAX_LANDMARKS:,}.")
    keys = {name: name_key(name) for name in spellings}
    order, spelt = [keys[name] for name in declared], {keys[n]: n for n in reversed(spellings)}
    for own in sorted(uses, key=len, reverse=True):
        if len(counts := Counter(map(keys.__getitem__, own))) < len(own) or "" in counts:
            name = "" if "" in counts else spelt[counts.most_common(1)[0][0]]
            raise InputError(f"{uses[own][0]}: the landmark name {name!r} is blank or given twice.")
        if new := counts.keys() - order:
            if declared:
                raise _misspelt(uses[own][0], spelt[min(new)], "which is not declared")
            for before, key in zip([None, *counts], counts):
                if key in new:
                    order.insert(order.index(before) + 1 if before else 0, key)
    if not declared:
        _check_spelling({own: {keys[name] for name in own} for own in uses}, uses, spelt)
        order = in_order(order)
    places = {key: place for place, key in enumerate(order)}
    names = [key if key.isdecimal() else spelt[key].strip() for key in order]
    return names, {own: [places[keys[name]] for name in own] for own in uses}


def _misspelt(label: str, name: str, why: str) -> InputError:
    return InputError(f"{label} has a landmark {name!r}, {why}. Is it misspelt?")


def _check_spelling(
    keys: dict[Names, set[str]], uses: Mapping[Names, Sequence[str]], spelt: dict[str, str]
) -> None:
    """A rare name is a slip if it stands in for an absent one, or is a number far from the rest."""
    records, counts = sum(len(labels) for own, labels in uses.items() if own), Counter[str]()
    for own, labels in uses.items():
        counts.update(dict.fromkeys(keys[own], len(labels)))
    for key, count in counts.items():
        if count > max(1, records / 20):
            continue
        holders = [own for own in uses if key in keys[own]]
        label = uses[holders[0]][0]
        for other in sorted(set(counts).difference(*(keys[own] for own in holders))):
            if counts[other] > max(count, records / 2) or _alike(key, other):
                raise _misspelt(label, spelt[key], f"but no {spelt[other]!r}")
        stray = (n := _number(key)) is not None and not {str(n - 1), str(n + 1)} & counts.keys()
        if stray and records > 2:
            raise _misspelt(label, spelt[key], "which does not fit the others")


def _alike(name: str, other: str) -> bool:
    """As by a slip of the finger. `toe1` and `toe2` are not."""
    name, other = (re.sub(r"\d", "", each) for each in (name, other))
    return name != other and SequenceMatcher(None, name, other).ratio() > 0.8
