"""From a dataset to the examples that are trained on, and those that are held out."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from esrjax._base.errors import InputError
from esrjax._base.keys import host_rng
from esrjax.data.dataset import Dataset
from esrjax.data.textures import textures
from esrjax.geometry.frames import Frames
from esrjax.geometry.framing import Framing
from esrjax.geometry.schemes import Scheme
from esrjax.learning.config import Config
from esrjax.learning.examples import Examples, LabelledCrops
from esrjax.training import cluster, preparation
from esrjax.training.augmentation import copied_rows, cover, varied_copies
from esrjax.training.mirroring import choose_mirror, with_mirror_images
from esrjax.training.validation import hold_out, is_cross_validated, photo_keys, source_photos

logger = logging.getLogger(__name__)

_ENOUGH_UNSEEN = 30


@dataclass(frozen=True, eq=False)
class Split:
    """This process's examples, and what all processes' come to.

    The training rows are one crop of each record, and then copies. `sources` has the photo of each
    of those rows, and `originals` counts the first kind. `held` are the records of the data that
    are held out.
    """

    examples: Examples
    sources: np.ndarray
    originals: int
    held: np.ndarray
    is_cross_validated: bool
    photos: str
    digest: str
    summary: str

    def folds(self, count: int) -> Iterator[Examples]:
        """The same rows in other roles, such that each training photo is held out once.

        This serves a set that is too small to spare enough photos for good.
        """
        examples, fold_of = self.examples, np.unique(self.sources, return_inverse=True)[1] % count
        rows = np.arange(len(examples.crops))
        for fold in np.unique(fold_of):
            spared = np.isin(rows, np.flatnonzero(fold_of == fold))
            training = examples.training & ~spared
            if not np.isnan(examples.truth[training]).all(axis=0).any():
                yield replace(
                    examples, training=training, held_out=spared & (rows < self.originals)
                )


def split_data(
    data: Dataset,
    frames: Frames,
    framing: Framing,
    scheme: Scheme,
    config: Config,
    *,
    key: PRNGKeyArray,
    seen: Sequence[str] = (),
) -> Split:
    """Cut the crops, hold out whole photos, and only then augment the rest.

    Given the photos that a model has `seen`, the others are held out if there are enough.
    """
    records, decoys, fingerprints = preparation.cut_crops(data, frames, framing, host_rng(key, 2))
    keys = cluster.joined(photo_keys(data, fingerprints))
    photos, truth = source_photos(keys), cluster.joined(records.truth)
    was_seen = np.isin(keys[:, 1], seen)
    all_held = ~np.isin(photos, photos[was_seen])
    if not _ENOUGH_UNSEEN <= all_held.sum() <= len(all_held) / 2:
        all_held = hold_out(photos, config.validation, host_rng(key, 3))
    if folded := is_cross_validated(photos, config):
        all_held[:] = False
    if was_seen[all_held].any():
        logger.warning("The model was trained on these images, so its errors are flattering.")
    if np.isnan(truth[~all_held]).all(axis=0).any():
        raise InputError(
            "a landmark is labelled in no photo that is trained on. Set validation to 0."
        )
    held = cluster.own_part(all_held, len(data))
    training = records[~held]
    own_photos = cluster.own_part(photos, len(data))[~held]
    if mirror := choose_mirror(training, own_photos, framing, scheme, config, key=key):
        training, scheme = with_mirror_images(training, mirror), replace(scheme, mirror=mirror)
    copied = copied_rows(training.truth, config.least_images // jax.process_count(), config.rarity)
    sources = own_photos[np.r_[np.arange(len(training)), copied] % len(own_photos)]
    training += varied_copies(training, copied, framing, host_rng(key, 4))
    rng, copies = host_rng(key, 6), training[len(own_photos) :]
    for row in np.flatnonzero(rng.random(len(copies)) < config.covered):
        cover(copies.crops[row], copies.truth[row], rng.choice(records.crops), framing, rng)
    blanks = textures(len(decoys) // 4, framing, host_rng(key, 5))
    decoys += LabelledCrops(blanks, np.full((len(blanks), data.landmarks, 2), np.nan, np.float32))

    summary = f"{(~all_held).sum():,} records{' and their mirror images' if mirror else ''}, " + (
        f"checked in {config.folds} folds" if folded else f"with {all_held.sum():,} held out"
    )
    logger.info("Training on %s.", summary)
    if jax.process_count() > 1:
        logger.info("This process holds %d of the %d records.", len(data), len(truth))
    digest = hashlib.sha256("".join(keys[:, 1]).encode() + truth.tobytes() + all_held.tobytes())
    return Split(
        Examples.of(training, records[held], framing, scheme, decoys),
        sources,
        len(own_photos),
        held,
        folded,
        " ".join(np.unique(keys[~all_held, 1])),
        digest.hexdigest(),
        summary,
    )
