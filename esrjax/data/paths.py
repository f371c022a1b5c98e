"""Finding the images that an annotation file names, and naming them in one."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from esrjax._base.errors import InputError, listed
from esrjax.data.images import SUFFIXES

logger = logging.getLogger(__name__)

Parts = tuple[str, ...]
_MOST_NEIGHBOURS = 300
_ANCESTORS = 3
_ANNOTATIONS = {".csv", ".tps", ".xml", ".json", ".pts"}


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def entries(folder: Path) -> list[str]:
    """The names in a folder, in order, but for hidden ones. None if it cannot be listed."""
    with suppress(OSError, ValueError):
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))  # noqa: PTH208
    return []


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    return [folder / name for name in entries(folder) if name.lower().endswith(suffixes)]


class Listing:
    """A folder's images, by name in any letter case, with or without the suffix."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._exact = folder, set(names := entries(folder))
        self._loose: dict[str, list[str]] = {}
        for name in names:
            stem, dot, suffix = folded(name).rpartition(".")
            for key in (stem + dot + suffix, stem) if dot + suffix in SUFFIXES else ():
                self._loose.setdefault(key, []).append(name)

    def __contains__(self, name: str) -> bool:
        return folded(name) in self._loose or (name in self._exact and "." in name)

    def __getitem__(self, name: str) -> Path:
        """The image's path. If there is none, the path that it would have."""
        matches = (
            [name] if name in self._exact and "." in name else self._loose.get(folded(name), [name])
        )
        if len(matches) > 1:
            raise InputError(f"{name} could be {' or '.join(matches)}.")
        return self.folder / matches[0]


def split_path(name: str) -> Parts:
    """A path of any system. That from the root of another machine begins with an empty part."""
    if not name.strip("/\\.") or "\0" in name or len(name) > 4096:
        raise InputError(f"{name[:80]!r} is not the name of an image.")
    first, *rest = name.replace("\\", "/").rstrip("/").split("/")
    return tuple(
        ([] if first == "." else [first]) + [part for part in rest if part not in ("", ".")]
    )


def is_foreign(parts: Parts) -> bool:
    """Whether a path starts at a root, a drive or above its file, where things may have moved."""
    return bool(parts) and bool(re.fullmatch(r"|~|\.\.|[A-Za-z]:|file:", parts[0]))


def folder_at(root: Path, parts: Parts) -> Path | None:
    """The folder at these parts, in any letter case."""
    if os.path.isdir(exact := root / "/".join(parts)):  # noqa: PTH112 (overlong names are fine)
        return exact
    for part in parts:
        matches = [name for name in entries(root) if folded(name) == folded(part)]
        if len(matches := [part] if part == ".." else matches) != 1:
            return None
        root /= matches[0]
    return root if root.is_dir() else None


def find_images(names: Sequence[str], folder: Path, usual: Sequence[Path] = ()) -> list[Path]:
    """The images that a file in `folder` names. A missing one keeps its path, to fail when read.

    All the names of one written folder are taken from one folder here, so that a missing image is
    not replaced by its namesake. A format's `usual` folders are tried after the file's own.
    """
    paths = {name: split_path(name) for name in names}
    groups: dict[Parts, set[str]] = {}
    for parts in paths.values():
        groups.setdefault(parts[:-1], set()).add(parts[-1])
    roots = [folder, *usual, *Path(os.path.abspath(folder)).parents[:_ANCESTORS]]  # noqa: PTH100
    homes: dict[Parts, Listing] = {}
    moved: set[Parts] = set()
    for written, files in groups.items():
        if found := _by_path(written, files, roots if written else [folder, *usual]):
            homes[written], dropped = found
            moved |= {written[: dropped or -1]} if written else set()
    alone = not homes
    for written, files in groups.items():
        # Where its neighbours were found by their paths, a folder that was not is missing.
        lost = any(written[: len(prefix)] == prefix for prefix in moved)
        if written not in homes and not lost and (not written or is_foreign(written)):
            home = _by_content(files, folder) if alone else Listing(folder)
            homes |= {written: home} if home else {}
    _refuse_sharing(homes, groups)
    found_at = {
        name: homes[parts[:-1]][parts[-1]] if parts[:-1] in homes else folder / "/".join(parts)
        for name, parts in paths.items()
    }
    return [found_at[name] for name in names]


def _by_path(written: Parts, files: set[str], roots: list[Path]) -> tuple[Listing, int] | None:
    """The folder as written or, of a foreign path, its longest tail; and the parts dropped."""
    for dropped in range(len(written) if is_foreign(written) else 1):
        places = [folder_at(root, written[dropped:]) for root in roots]
        for listing in map(Listing, dict.fromkeys(filter(None, places))):
            if any(file in listing for file in files):
                return listing, dropped
        if written and places[0]:
            return Listing(places[0]), dropped
    return None


def _by_content(files: set[str], folder: Path) -> Listing | None:
    """The folder itself if it holds any of the files, or else the one in it or beside it."""
    own = Listing(folder)
    if any(file in own for file in files):
        return own
    # A folder with annotations of the same kind is another set, whose names may well be the same.
    kinds = {Path(name).suffix.lower() for name in entries(folder)} & _ANNOTATIONS
    for parent in (folder, Path(os.path.abspath(folder)).parent):  # noqa: PTH100
        nearby = (Listing(near) for near in _folders(parent) if not files_in(near, *kinds))
        holders = [near for near in nearby if any(file in near for file in files)]
        if len(holders) > 1:
            logger.warning(
                "The images could be those in %s. Put the annotations beside the right ones.",
                listed(str(near.folder) for near in holders),
            )
        if holders:
            return holders[0] if len(holders) == 1 else None
    return None


def _folders(parent: Path) -> list[Path]:
    """`parent`, and the folders in it."""
    inside = filter(os.path.isdir, (parent / name for name in entries(parent)))
    return [parent, *islice(inside, _MOST_NEIGHBOURS)]


def _refuse_sharing(homes: dict[Parts, Listing], groups: dict[Parts, set[str]]) -> None:
    claimed: dict[tuple[Path, str], Parts] = {}
    for written, home in homes.items():
        for file in groups[written]:
            other = claimed.setdefault((home.folder, file), written)
            if other != written and file in home and folded(str(other)) != folded(str(written)):
                first, second = ("/".join([*parts, file]) for parts in (other, written))
                raise InputError(
                    f"{home[file]} cannot be both {first} and {second}. Correct the paths."
                )


def relative_name(image: Path, folder: Path) -> str:
    """How a file in `folder` should name `image`."""
    return Path(os.path.relpath(image.parent.resolve() / image.name, folder.resolve())).as_posix()


def output_stems(photos: Sequence[Path]) -> dict[Path, str]:
    """A name for each photo's outputs, numbered where photos share one."""
    counts = Counter(photo.stem.casefold() for photo in photos)
    stems, taken, numbers = {}, set(counts), Counter[str]()
    for photo in photos:
        stem, shared = photo.stem, photo.stem.casefold()
        while counts[shared] > 1 and stem.casefold() in taken:
            numbers[shared] += 1
            stem = f"{photo.stem}-{numbers[shared]}"
        taken.add(stem.casefold())
        stems[photo] = stem
    return stems
