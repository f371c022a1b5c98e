"""Writing files without ever leaving half of one."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from esrjax._base.errors import InputError

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    """Where to keep what only saves time. In a read-only home it may not exist."""
    import platformdirs

    folder = platformdirs.user_cache_path("esrjax")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


@contextmanager
def drafting(path: PathLike) -> Iterator[Path]:
    """A file to write, which takes the place of `path` in one step if the block ends well."""
    target = Path(path).resolve()
    draft = target.with_name(f".esrjax-{secrets.token_hex(8)}{target.suffix}")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: PathLike, content: bytes) -> None:
    write_together([(path, content)])


def write_together(files: Iterable[tuple[PathLike, bytes]]) -> None:
    """Write paths and their contents. None takes its place until all are on the disk."""
    with ExitStack() as drafts:
        for path, content in files:
            try:
                with drafts.enter_context(drafting(path)).open("xb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None


def check_output(path: Path, *, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work is done, a path that cannot or should not be written."""
    _check_output(path, force, _identities(inputs if path.exists() else ()))


def _identities(paths: Iterable[Path]) -> set[tuple[int, int]]:
    """What `samefile` compares."""
    return {(stat.st_dev, stat.st_ino) for stat in map(Path.stat, filter(Path.exists, paths))}


def _check_output(path: Path, force: bool, inputs: set[tuple[int, int]]) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.exists():
        if _identities([path]) & inputs:
            raise InputError(f"{path} is an input of this command. Choose another output.")
        if not path.is_file():
            raise InputError(f"{path} is not an ordinary file. Choose another output.")
        if not force:
            raise InputError(f"{path} exists. Pass --force to replace it.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: the folder {path.parent} is not writable.")


def prepare_folder(
    folder: Path, names: Iterable[str | Path], *, force: bool, inputs: Iterable[Path] = ()
) -> list[Path]:
    """Create `folder` if need be, and check that each of `names` may be written in it."""
    paths = [folder / name for name in names]
    sources = _identities(inputs if any(path.exists() for path in paths) else ())
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        _check_output(path, force, sources)
    return paths


def shown_size(size: int) -> str:
    return f"{size / 1e6:.2f} MB" if size >= 1e6 else f"{size / 1e3:.0f} KB"
