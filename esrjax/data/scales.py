"""The size of a pixel in real units."""

import math
from collections.abc import Mapping
from typing import Any

from esrjax._base.errors import InputError


def scale_of(notes: Mapping[str, Any], given: float | None = None) -> float:
    """The units to a pixel: as `given`, or else from a record's `SCALE`. NaN if neither says."""
    stated = notes.get("SCALE") if given is None else given
    if stated in (None, "", "NA"):
        return math.nan
    try:
        scale = float(str(stated).strip('",;').replace(",", "."))
    except ValueError:
        scale = math.nan
    if not 0 < scale < math.inf:
        raise InputError(f"a scale is a positive number of units to a pixel, not {stated!r}.")
    return scale
