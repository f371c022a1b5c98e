"""A picture of what INMF finds in each person's faces."""

import logging

import jax
import numpy as np

import nmf
from esrjax._base.errors import InputError
from esrjax.recognition.gallery import Gallery
from esrjax.recognition.portraits import aligned_faces
from esrjax.recognition.store import transaction
from esrjax.reporting.drawing import write_on

logger = logging.getLogger(__name__)

_MOST_PEOPLE = 100
_BASES = 8
_LABEL_WIDTH = 200


def basis_images(gallery: Gallery) -> np.ndarray:
    """A row for each person. The bases are of pixels, as those of histograms show nothing."""
    with transaction(gallery.path) as store:
        names = list(store.counts())
        portraits = {name: list(store.faces(name).values()) for name in names[:_MOST_PEOPLE]}
    if not names:
        raise InputError(f"{gallery.path} holds nobody to draw.")
    if len(names) > _MOST_PEOPLE:
        logger.warning("Drawing the first %d of %d people.", _MOST_PEOPLE, len(names))
    rows = []
    for name, own in portraits.items():
        faces = aligned_faces(gallery.model, own)
        count, side, _ = faces.shape
        settings, key = nmf.Settings(rank=_BASES), jax.random.key(0)
        bases = nmf.add_samples({}, faces.reshape(count, -1), [name] * count, settings, key=key)[
            name
        ].bases
        strip = np.hstack(
            list((255 * bases / bases.max(axis=1, keepdims=True)).reshape(-1, side, side))
        )
        row = np.pad(strip, ((0, 2), (_LABEL_WIDTH, _BASES * side - strip.shape[1]))).astype(
            np.uint8
        )
        write_on(row, name[:26], (4, side // 2))
        rows.append(row)
    return np.vstack(rows)
