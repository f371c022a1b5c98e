"""The 68-point face model that comes with the package."""

from pathlib import Path

from esrjax.cascade.model import Model
from esrjax.models.file import load

PATH = Path(__file__).with_name("faces68.esr")


def pretrained() -> Model:
    """The bundled 68-point model. It is for research only: see `model.origin.terms`.

    >>> esrjax.pretrained().scheme.is_face
    True
    """
    return load(PATH)
