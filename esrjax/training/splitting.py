"""From a dataset to the examples that are trained on, and those that are held out."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from esrjax._base.errors import InputError
from esrjax.data.dataset import Dataset
from esrjax.geometry.framing import Framing
from esrjax.learning.config import Config
from esrjax.training import cluster, preparation
from esrjax.training.augmentation import with_varied_copies
from esrjax.training.mirroring import choose_mirror, with_mirror_images
from esrjax.training.preparation import Examples
from esrjax.training.run import host_rng
from esrjax.training.validation import hold_out, photo_keys, source_photos

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Split:
    """This process's examples, and what all processes' come to.

    `training` is one crop of each record, and then rounds of copies. `sources` are those records'
    photos.
    """

    training: Examples
    held_out: Examples
    decoys: Examples
    sources: np.ndarray
    photos: str
    digest: str
    summary: str

    def folds(self, count: int) -> Iterator[tuple[Examples, Examples]]:
        """Training and held-out examples, such that each photo is held out once.

        This serves a set that is too small to spare any photo for good.
        """
        fold_of = np.unique(self.sources, return_inverse=True)[1] % count
        for held in (fold_of == fold for fold in np.unique(fold_of)):
            rest = self.training[~np.resize(held, len(self.training))]
            if not np.isnan(rest.truth).all(axis=0).any():
                yield rest, self.training[np.flatnonzero(held)]


def split_data(data: Dataset, framing: Framing, config: Config, *, key: PRNGKeyArray) -> Split:
    """Cut the crops, hold out whole photos, and only then augment the rest."""
    examples, decoys, fingerprints = preparation.cut_examples(data, framing, host_rng(key, 2))
    keys = cluster.joined(photo_keys(data, fingerprints))
    photos, truth = source_photos(keys), cluster.joined(examples.truth)
    all_held = hold_out(photos, config.validation, host_rng(key, 3))
    if np.isnan(truth[~all_held]).all(axis=0).any():
        raise InputError(
            "a landmark is labelled in no photo that is trained on. Set validation to 0."
        )
    held = cluster.own_part(all_held, len(data))
    training = examples[~held]
    own_photos = cluster.own_part(photos, len(data))[~held]
    mirror = choose_mirror(training, own_photos, framing, config, key=key)
    if mirror is not None:
        training = with_mirror_images(training, mirror)
    least = config.least_images // jax.process_count()
    summary = (
        f"{(~all_held).sum():,} records{'' if mirror is None else ' and their mirror images'}, "
        f"with {all_held.sum():,} held out"
    )
    logger.info("Training on %s.", summary)
    if jax.process_count() > 1:
        logger.info("This process holds %d of the %d records.", len(data), len(truth))
    digest = hashlib.sha256("".join(keys[:, 1]).encode() + truth.tobytes() + all_held.tobytes())
    return Split(
        with_varied_copies(training, framing, least, host_rng(key, 4)),
        examples[held],
        decoys,
        own_photos,
        " ".join(np.unique(keys[~all_held, 1])),
        digest.hexdigest(),
        summary,
    )
