"""Annotation formats, a module each."""

from pathlib import Path

from esrjax.data.dataset import Dataset
from esrjax.data.formats import pts
from esrjax.errors import InputError
from esrjax.files import PathLike


def load_dataset(path: PathLike) -> Dataset:
    """Read a folder of images and `.pts` files. The images are opened later, when needed."""
    path = Path(path)
    if not path.is_dir():
        raise InputError(f"{path}: there is no such folder.")
    return pts.read(path)
