"""Finding the images that an annotation file names, and naming them in one."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from esrjax._base.errors import InputError
from esrjax.data.images import is_image


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class ImageFinder:
    """Resolves names relative to a folder.

    A path from another machine falls back on its longest tail that exists here. Letter case may
    differ, and the suffix may be left off, where only one image fits.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self._claimed: dict[Path, tuple[str, ...]] = {}

    def __call__(self, name: str) -> Path:
        """The image's path. If there is none, the path as written, to fail when it is read."""
        written = Path(name.replace("\\", "/"))
        if not written.name or "\0" in name or len(name) > 4096:
            raise InputError(f"{name[:80]!r} is not the name of an image.")
        for start in range(len(written.parts)):
            if found := self.match(self.folder.joinpath(*written.parts[start:])):
                if start:
                    self._claim(found, written.parts)
                return found
        return self.folder / written

    def match(self, path: Path) -> Path | None:
        if os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)
            return path
        matches = self._listing(path.parent).get(folded(path.name), [])
        if len(matches) > 1:
            raise InputError(f"{path.name} could be {' or '.join(m.name for m in matches)}.")
        return matches[0] if matches else None

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for path in sorted(folder.iterdir()) if os.path.isdir(folder) else []:  # noqa: PTH112
                for name in (path.name, path.stem) if is_image(path) else ():
                    listing.setdefault(folded(name), []).append(path)
        return self._listings[folder]

    def _claim(self, found: Path, parts: tuple[str, ...]) -> None:
        if (other := self._claimed.setdefault(found, parts)) != parts:
            raise InputError(
                f"neither {Path(*other)} nor {Path(*parts)} exists, and {found} cannot be both. "
                "Correct the paths."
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
