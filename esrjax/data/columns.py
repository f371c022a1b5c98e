"""Which columns of a table are landmarks."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from esrjax._base.errors import InputError
from esrjax.data.landmark_names import in_order
from esrjax.data.sheets import Sheet, column_key, without_unit

_FLAG = "visibility|visible|vis|v|likelihood|confidence|conf|score|c"
_SPELLINGS = [
    re.compile(rf"(?i)(?P<name>.*?)(?:[\s_.:-]+|(?<=\d)|^)(?P<part>[xyz]|{_FLAG})"),  # nose_x, 1x
    re.compile(rf"(?i)(?P<part>[xyz]|{_FLAG})(?:[\s_.:-]+|(?=\d))(?P<name>.+)"),  # x1, x_nose
    re.compile(r"(?P<name>.*[a-z])(?P<part>[XYZV])"),  # noseX
    re.compile(r"(?i)(?P<name>[^\s]+)(?P<part>[xy])"),  # nosex, if there is a nosey too
]
_SETTING = re.compile(
    r"(image|img|pixel|px)?(scale|res|resolution|dpi|ppi|size|spacing|zoom|offset|shift|crop)|image|img"
)
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class Landmark:
    """A landmark's columns. Its `flags` are zero where it is not labelled."""

    name: str
    x: int
    y: int
    flags: tuple[int, ...] = ()


def named_parts(sheet: Sheet, taken: Collection[int] = ()) -> dict[str, dict[str, list[int]]]:
    """For each name that has a coordinate, the columns of its `x`, `y`, `z` and `flag`."""
    found: dict[str, dict[str, list[int]]] = {}
    spelt: dict[str, str] = {}
    sure = set()
    for column, cell in enumerate(map(without_unit, sheet.header)):
        match = next(filter(None, (spelling.fullmatch(cell) for spelling in _SPELLINGS)), None)
        if match and column not in taken and not re.search(r"[,;\t|]", cell):
            name, part = (
                spelt.setdefault(match["name"].lower(), match["name"]),
                match["part"].lower(),
            )
            found.setdefault(name, {}).setdefault(part if part in "xyz" else "flag", []).append(
                column
            )
            if part in "xy" and match.re is not _SPELLINGS[-1]:
                sure.add(name)
    return {name: parts for name, parts in found.items() if name in sure or {"x", "y"} <= {*parts}}


def numbered_columns(sheet: Sheet) -> list[int]:
    """Those that are called 0, 1, 2 and so on, as pandas calls an array's, or V1, V2 as R does."""
    columns = [place for place, key in enumerate(sheet.keys) if re.fullmatch(r"v?[0-9]{1,4}", key)]
    steps = np.diff([int(sheet.keys[place].lstrip("v")) for place in columns])
    return columns if len(columns) > 1 and (steps == 1).all() else []


def has_landmarks(sheet: Sheet) -> bool:
    pairs = any({"x", "y"} <= {*parts} for parts in named_parts(sheet).values())
    numbered = [sheet.keys[column] for column in numbered_columns(sheet)]
    return pairs or (
        numbered[:1] in (["0"], ["1"], ["v1"]) and not re.search(r"\.\w{3,4}$", sheet.header[0])
    )


def landmark_columns(sheet: Sheet, taken: Collection[int]) -> list[Landmark]:
    """The landmarks in order, among the columns that are not `taken` for something else."""
    found = {}
    for name, parts in named_parts(sheet, taken).items():
        if [len(parts.get(axis, ())) for axis in "xyz"] != [1, 1, 0]:
            cells = ", ".join(sheet.header[c] for axis in "xyz" for c in parts.get(axis, ()))
            raise InputError(
                f"the landmark {name!r} needs one x and one y column, but has {cells}."
            )
        landmark = Landmark(name, parts["x"][0], parts["y"][0], tuple(parts.get("flag", ())))
        if not _is_a_setting(sheet, landmark):
            found[name] = landmark
    if found:
        return [found[name] for name in in_order(found)]
    if len(columns := [c for c in numbered_columns(sheet) if c not in taken]) % 2:
        raise InputError(
            f"its {len(columns)} numbered columns are not pairs of x and y. Name them x1, y1, x2, …"
        )
    return [Landmark(str(i), *pair) for i, pair in enumerate(zip(columns[::2], columns[1::2]))]


def _is_a_setting(sheet: Sheet, pair: Landmark) -> bool:
    """A pair such as `scale_x, scale_y` describes the image. Yet a fish has scales too."""
    if not _SETTING.fullmatch(column_key(pair.name)):
        return False
    x, y = np.nan_to_num(sheet.numbers([pair.x, pair.y])).T
    constant = len(x) > 1 and not np.ptp(x) and not np.ptp(y)
    if constant or np.allclose(x, y, rtol=0.01) or np.abs([x, y]).max() < 10:
        return True
    raise InputError(
        f"{sheet.header[pair.x]} and {sheet.header[pair.y]} could be a landmark, or describe the "
        "image. Give the landmark another name, or remove the two columns."
    )


def points_of(sheet: Sheet, landmarks: list[Landmark]) -> np.ndarray:
    """Each row's points, with NaN where a flag says that there is none."""
    columns = [column for landmark in landmarks for column in (landmark.x, landmark.y)]
    points = sheet.numbers(columns).reshape(len(sheet.rows), -1, 2)
    if flags := {flag: index for index, own in enumerate(landmarks) for flag in own.flags}:
        cells = [
            [_TRUTHS.get(row[flag].lower(), row[flag]) for flag in flags] for row in sheet.rows
        ]
        rows, absent = np.nonzero(replace(sheet, rows=cells).numbers(range(len(flags))) <= 0)
        points[rows, np.array([*flags.values()])[absent]] = np.nan
    return points
