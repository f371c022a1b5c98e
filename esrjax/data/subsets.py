"""Choosing some of a dataset's landmarks."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from esrjax._base.errors import InputError, listed
from esrjax.data.dataset import Dataset
from esrjax.data.landmark_names import name_key
from esrjax.geometry.schemes import Scheme

Choice = str | Sequence[int | str]


def chosen_landmarks(choice: Choice, names: Sequence[str], count: int) -> list[int]:
    """The numbers from 0 that a choice such as `"0-3,nose"` means. A name goes before a number."""
    places, chosen = {name_key(name): place for place, name in enumerate(names)}, []
    for item in filter(str.strip, choice.split(",")) if isinstance(choice, str) else choice:
        if isinstance(item, str) and name_key(item.strip()) in places:
            chosen.append(places[name_key(item.strip())])
        elif run := re.fullmatch(r"\s*(\d{1,9})\s*(?:[-–:]\s*(\d{1,9})\s*)?", str(item)):
            first, last = sorted([int(run[1]), int(run[2] or run[1])])
            if last >= count:
                raise InputError(f"there is no landmark {last}. They count from 0 to {count - 1}.")
            chosen += range(first, last + 1)
        else:
            known = (
                f"Their names are {listed(list(names), most=30)}" if names else "None has a name"
            )
            raise InputError(f"there is no landmark {item!r}. {known}.")
    if not chosen:
        raise InputError("no landmark is chosen.")
    return list(dict.fromkeys(chosen))


def with_landmarks(data: Dataset, chosen: Sequence[int]) -> Dataset:
    def renumbered(notes: Mapping[str, Any]) -> dict[str, Any]:
        hidden = [new for new, old in enumerate(chosen) if old in notes.get("hidden", ())]
        others = {
            name: note
            for name, note in notes.items()
            if name not in ("hidden", "semilandmarks", "skeleton")
        }
        return others | ({"hidden": hidden} if hidden else {})

    part = Scheme(data.landmark_names, data.mirror).part(chosen)
    points, notes = data.points[:, list(chosen)], tuple(map(renumbered, data.notes))
    return replace(data, points=points, landmark_names=part.names, mirror=part.mirror, notes=notes)
