"""Whose photo a file is, going by its path. Where that is in doubt, the user must choose."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from esrjax._base.errors import InputError, listed

NameSource = Literal["folder", "top-folder", "file", "file-with-number", "file-without-number"]
# Of some groups of photos: the share of strangers that are less alike than they, if it can be told.
Likeness = Callable[[Sequence[Sequence[Path]]], float | None]

_SEEM_ONE_PERSON = 0.93
_SEEM_SEVERAL = 0.7
_MANY_PEOPLE = 8
_MOST_FIRST_PHOTO = 99  # A series that starts higher numbers people, not photos.

# What cameras and people call a photo, rather than the person in it.
_COMMON_WORDS = re.compile(
    r"img|image|dsc[fn]?|pxl|mp|wa|photo|pic|picture|screenshot|whatsapp|at|scan|frame|face|copy"
    r"|selfie|portrait|front|left|right|\w"
)
_ROLES = re.compile(
    r"emp|employee|staff|worker|student|pupil|user|member|person|subject|participant|patient|guest"
    r"|visitor|customer|id"
)
_COLLECTION = re.compile(
    r"people|persons|faces|photos|pictures|images|gallery|team|staff|known", re.I
)
_OCCASION = re.compile(
    r".*(?<!\d)(19|20)\d\d(\d{4})?(?!\d).*|(holiday|vacation|trip|party|wedding|birthday|christmas"
    r"|work|home|old|new|misc|other|edited|original|selfie|photo|picture|image|dcim)s?",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"(.*?)(?:[\s_-]+(\d+)|\s*\((\d+)\))?", re.DOTALL)


def people_of(
    photos: Sequence[Path],
    source: NameSource | None,
    given: Sequence[Path] = (),
    likeness: Likeness = lambda groups: None,
) -> dict[str, list[Path]]:
    """Each person's photos, out of those found in the `given` files and folders.

    Without a `source`, folders name people. That, and `file`, are checked for a second reading.
    """
    tops = {_absolute(path) for path in given if path.is_dir()}

    def top_of(photo: Path) -> Path:
        return next(
            (folder for folder in _absolute(photo).parents if folder in tops), _folder(photo)
        )

    namers: dict[NameSource | None, Callable[[Path], str]] = {
        None: lambda photo: _folder(photo).name,
        "folder": lambda photo: _folder(photo).name,
        "top-folder": lambda photo: top_of(photo).name,
        "file": lambda photo: _name_and_number(photo)[0],
        "file-without-number": lambda photo: _name_and_number(photo)[0],
        "file-with-number": lambda photo: _spaced(photo.stem),
    }
    people = _grouped(photos, namers[source])
    if source is None:
        for top, own in _grouped(photos, top_of).items():
            _check_subfolders(top, own, likeness)
        singly_given = set(given)
        for name, own in people.items():
            _check_folder(name, own, singly_given)
        if len(people) == 1 and _seem_several(photos, likeness):
            raise InputError(
                f"the photos in {_folder(photos[0]).name!r} seem to show several people. Pass "
                "--names-from file-with-number if each file names one, or else --names-from folder."
            )
    elif source == "file":
        for name, own in people.items():
            _check_series(name, own, likeness)
    return people


def _grouped[Key](photos: Sequence[Path], key: Callable[[Path], Key]) -> dict[Key, list[Path]]:
    groups: dict[Key, list[Path]] = {}
    for photo in photos:
        groups.setdefault(key(photo), []).append(photo)
    return groups


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)


def _folder(photo: Path) -> Path:
    return _absolute(photo).parent


def _words(text: str) -> frozenset[str]:
    words = re.findall(r"[^\W\d_]+", text.casefold())
    return frozenset(w for w in words if not (w.isascii() and _COMMON_WORDS.fullmatch(w)))


def _spaced(stem: str) -> str:
    return stem.replace("_", " ").strip() or stem


def _name_and_number(photo: Path) -> tuple[str, int | None]:
    """`Ada_Lovelace_02.jpg` and `Ada Lovelace (2).jpg` are both Ada Lovelace and 2."""
    name, plain, bracketed = _NUMBERED.fullmatch(photo.stem).groups()  # type: ignore[union-attr]
    return _spaced(name) or photo.stem, int(plain or bracketed) if plain or bracketed else None


def _check_subfolders(top: Path, photos: list[Path], likeness: Likeness) -> None:
    """Subfolders are people, unless they may be albums of one person."""
    albums = _grouped(photos, _folder)
    if set(albums) == {top}:
        return
    too_few_to_compare = len(albums) == 1 or len(photos) < min(2 * len(albums), _MANY_PEOPLE)
    named_after_albums = all(set() < _words(_folder(p).name) <= _words(p.stem) for p in photos)
    if (
        any(folder.parent != top or _OCCASION.fullmatch(folder.name) for folder in albums)
        or all(set() < _words(top.name) <= _words(photo.stem) for photo in photos)
        or (too_few_to_compare and not (_COLLECTION.search(top.name) or named_after_albums))
        or (likeness(list(albums.values())) or 0) > _SEEM_ONE_PERSON
    ):
        names = listed(str(folder.relative_to(top)) for folder in albums if folder != top)
        raise InputError(
            f"it is not clear whether the subfolders of {top.name!r} ({names}) are people. Pass "
            f"--names-from top-folder if all of it shows {top.name!r}, or --name for another name; "
            "or --names-from folder if each photo's own folder names its person."
        )


def _check_folder(name: str, photos: list[Path], singly_given: set[Path]) -> None:
    """A folder is a person, unless its files seem to name others."""
    if len(folders := {_folder(photo) for photo in photos}) > 1:
        raise InputError(
            f"several folders are called {name!r}: {listed(map(str, sorted(folders)))}. "
            "If they hold one person, pass --names-from folder."
        )
    named = {
        words: p
        for p in photos
        if (words := _words(p.stem)) and not (set() < _words(name) <= words)
    }
    unlike_folder = {p for words, p in named.items() if not words <= _words(name)}
    roles = any(_ROLES.fullmatch(word) for words in named for word in words)
    if len(named) > 1 or roles or unlike_folder & singly_given:
        raise InputError(
            f"{listed(p.name for p in named.values())} in the folder {name!r} may be "
            "named after other people. "
            "Pass --names-from file if so, or else --names-from folder or --name."
        )


def _seem_several(photos: Sequence[Path], likeness: Likeness) -> bool:
    alike = likeness([[photo] for photo in photos]) if len(photos) > 2 else None
    return alike is not None and alike < _SEEM_SEVERAL


def _check_series(name: str, photos: list[Path], likeness: Likeness) -> None:
    """A file's last number counts one person's photos, unless it may be part of the name."""
    numbers = [_name_and_number(photo)[1] for photo in photos]
    if not any(number is not None for number in numbers):
        return
    anonymous = name.replace(" ", "").isalpha() and all(map(_ROLES.fullmatch, _words(name)))
    if (
        anonymous
        or min(number or 0 for number in numbers) > _MOST_FIRST_PHOTO
        or _seem_several(photos, likeness)
    ):
        raise InputError(
            f"it is not clear whether the numbers in {listed(p.name for p in photos)} count photos "
            f"or people. Pass --names-from file-without-number if all show {name!r}, or "
            "--names-from file-with-number if each number is another person."
        )
