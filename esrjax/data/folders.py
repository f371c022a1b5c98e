"""Writing the formats that keep their images with them."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from filecmp import cmp
from itertools import chain, count
from pathlib import Path

from esrjax._base.errors import InputError
from esrjax._base.files import prepare_folder, write_together
from esrjax.data.images import SUFFIXES
from esrjax.data.paths import files_in, folded, output_stems

logger = logging.getLogger(__name__)


def places_in(
    folder: Path, photos: Sequence[Path], reserved: Iterable[Path] = ()
) -> dict[Path, Path]:
    """Each photo's place in the folder: where it is already, or under a name that is free."""
    images = files_in(folder, *SUFFIXES)
    taken = {folded(path.stem) for path in (*reserved, *images)}
    namesakes: dict[str, list[Path]] = {}
    for path in images:
        stem = folded(path.stem)
        for name in {stem, re.sub(r"-\d+$", "", stem)}:
            namesakes.setdefault(name, []).append(path)
    stems, copies = output_stems(list(dict.fromkeys(photos))), {}
    promised = set(map(folded, stems.values()))
    for photo, wanted in stems.items():
        if not photo.is_file():
            raise InputError(f"{photo}: there is no such image file.")
        own, stem = folded(wanted), wanted
        stored = [
            p
            for p in namesakes.get(own, [])
            if folded(p.stem) == own or folded(p.stem) not in promised
        ]
        if (
            not (copy := next((p for p in stored if cmp(p, photo, shallow=False)), None))
            and own in taken
        ):
            numbered = (f"{wanted}-{number}" for number in count(2))
            stem = next(s for s in numbered if folded(s) not in taken and folded(s) not in promised)
            logger.warning("%s holds another %s, so this one is %s.", folder, wanted, stem)
        copies[photo] = copy or folder / f"{stem}{photo.suffix}"
        promised.add(folded(copies[photo].stem))
    return copies


def write_folder(
    contents: Mapping[Path, bytes],
    copies: Mapping[Path, Path],
    *,
    force: bool,
    inputs: Iterable[Path],
    stale: Sequence[Path] = (),
) -> None:
    """Write files and copy photos, all or none. Then remove the `stale` files that are left."""
    photos = {copy: photo for photo, copy in copies.items() if not copy.exists()}
    prepare_folder(Path(), [*contents, *stale, *photos], force=force, inputs=[*inputs, *copies])
    write_together(
        chain(contents.items(), ((c, photo.read_bytes()) for c, photo in photos.items()))
    )
    written_as = {folded(str(path)): path for path in contents}
    for path in stale:
        if not ((new := written_as.get(folded(str(path)))) and new.samefile(path)):
            path.unlink()
