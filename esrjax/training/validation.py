"""Holding out whole photos."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from esrjax.data.dataset import Dataset
from esrjax.learning.config import Config

# iBUG's sets cut a photo's faces into NAME_1, NAME_2 and so on, and dlib's adds NAME_mirror.
_FACE_NUMBER = re.compile(r"(_[1-9]\d?)?(_mirror)?$")
_MOST_FACES = 30  # More files than this with one name are a numbered series.
_FEWEST_PHOTOS = 10
_FEWEST_HELD_OUT = 3
_ENOUGH_HELD_OUT = 20


def photo_keys(data: Dataset, fingerprints: Sequence[str]) -> np.ndarray:
    """For each record, the name of its photo and the hash of its pixels."""
    names = [
        str(image.parent / _FACE_NUMBER.sub("", image.stem, 1)) if isinstance(image, Path) else own
        for image, own in zip(data.images, fingerprints)
    ]
    return np.array([names, fingerprints]).T


def source_photos(keys: np.ndarray) -> np.ndarray:
    """A number for each record, shared by those with the same pixels or the same photo's name."""
    from scipy.sparse import coo_array, csgraph

    files = Counter(np.unique(keys, axis=0)[:, 0])
    most = min(_MOST_FACES, max(2, len(keys) // 5))
    names = [own if files[name] > most else name for name, own in keys]
    distinct, nodes = np.unique([*names, *keys[:, 1]], return_inverse=True)
    by_name, by_pixels = nodes.reshape(2, -1)
    links = coo_array((np.ones(len(keys)), (by_name, by_pixels)), shape=(len(distinct),) * 2)
    groups = csgraph.connected_components(links, directed=False)[1][by_pixels]
    # Numbered by first appearance, so that the split does not depend on where the files lie.
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    return first[group]


def hold_out(photos: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of the records of about `share` of the photos. A handful of photos spare none."""
    distinct = np.unique(photos)
    if not share or len(distinct) < _FEWEST_PHOTOS:
        return np.zeros(len(photos), bool)
    count = max(_FEWEST_HELD_OUT, round(share * len(distinct)))
    return np.isin(photos, rng.permutation(distinct)[:count])


def is_cross_validated(photos: np.ndarray, config: Config) -> bool:
    """Whether the photos that could be spared are too few to calibrate a model on."""
    count = len(np.unique(photos))
    wanted = bool(config.folds and config.validation) and jax.process_count() == 1
    return wanted and count >= _FEWEST_HELD_OUT and config.validation * count < _ENOUGH_HELD_OUT
