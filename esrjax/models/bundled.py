"""The 68-point face models that come with the package."""

from pathlib import Path
from typing import Literal

from esrjax._base.errors import check_choice
from esrjax.cascade.model import Model
from esrjax.models.file import load

Name = Literal["research", "open"]
PATHS = {name: Path(__file__).with_name(f"{name}.esr") for name in ("research", "open")}


def pretrained(name: Name = "research") -> Model:
    """A bundled model of a face's 68 points, with its detector. See `model.origin.terms`.

    Args:
        name: `research` is the more accurate, and is for research only. `open` learnt only from
            openly licensed photos.

    >>> esrjax.pretrained("open").scheme.is_face
    True
    """
    check_choice("the bundled model", name, PATHS)
    return load(PATHS[name])


def path_of(model: Path | None) -> Path:
    """The file that a command's MODEL means. A file of the user's own goes before a name."""
    return (
        model if model and model.is_file() else PATHS.get(str(model or "research"), model or Path())
    )
