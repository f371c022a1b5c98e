"""Class-wise factors, and incremental learning on them.

The whole model is every class's bases side by side with a block-diagonal matrix of codes, so a
change to one class leaves the others as they are.
"""

import zlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from nmf import inmf
from nmf.measures import check_samples

_LEAST_PADDED = 8
_CLASSES_ON_ACCELERATOR = 64


@dataclass(frozen=True, eq=False)
class Factors:
    """One class: its samples, which learning more needs, and their factors."""

    samples: Float[np.ndarray, "samples features"]
    codes: Float[np.ndarray, "samples rank"]
    bases: Float[np.ndarray, "rank features"]
    iterations: int = 0

    @cached_property
    def mean(self) -> Float[np.ndarray, " features"]:
        return self.codes.mean(axis=0) @ self.bases

    @cached_property
    def variation(self) -> Float[np.ndarray, "rows features"]:
        """At most `rank` rows whose outer products sum to the class's scatter about its mean."""
        return np.linalg.qr(self.codes - self.codes.mean(axis=0), mode="r") @ self.bases


Classes = Mapping[Any, Factors]


def add_samples(
    classes: Classes,
    samples: ArrayLike,
    labels: Iterable[Hashable],
    settings: inmf.Settings | None = None,
    *,
    key: PRNGKeyArray,
) -> dict[Hashable, Factors]:
    """New classes, in which those named by `labels` are added or factorised again.

    A class's random start comes from `key` and its label, so steps give what one call gives.

    >>> classes = add_samples({}, [[1, 0], [2, 1], [0, 3]], "aab", key=jax.random.key(0))
    >>> add_samples(classes, [[1, 1]], "c", key=jax.random.key(0))["a"] is classes["a"]
    True
    """
    settings, labels = settings or inmf.Settings(), list(labels)
    settings.check()
    rows = as_rows(samples, next((f.bases.shape[1] for f in classes.values()), None))
    if len(labels) != len(rows):
        raise ValueError(f"there are {len(rows)} samples but {len(labels)} labels")
    members: dict[Hashable, list[int]] = {}
    for index, label in enumerate(labels):
        members.setdefault(label, []).append(index)
    # Classes are padded to a power of two: few sizes to compile, and at most half wasted.
    buckets: dict[int, dict[Hashable, np.ndarray]] = {}
    for label, indices in members.items():
        own = rows[indices]
        own = np.concatenate([classes[label].samples, own]) if label in classes else own
        buckets.setdefault(max(_LEAST_PADDED, 1 << (len(own) - 1).bit_length()), {})[label] = own
    changed = dict(classes)
    for size, bucket in buckets.items():
        changed.update(_fit_bucket(bucket, size, settings, key))
    return changed


def remove_class(classes: Classes, label: Hashable) -> dict[Hashable, Factors]:
    """The classes without one."""
    if label not in classes:
        raise ValueError(f"there is no class {label!r}")
    return {other: factors for other, factors in classes.items() if other != label}


def as_rows(samples: ArrayLike, features: int | None) -> np.ndarray:
    """Checked samples in float32, each scaled to sum 1. A row of zeros becomes flat."""
    rows = np.asarray(samples, np.float64)
    check_samples(rows)
    if features not in (None, rows.shape[1]):
        raise ValueError(f"the samples have {rows.shape[1]} features, but the classes {features}")
    totals = rows.sum(axis=1, keepdims=True)
    flat = np.full(rows.shape, 1 / rows.shape[1], np.float32)
    return np.divide(rows, totals, out=flat, where=totals > 0)


@jax.jit
def _fit_batch(
    samples: Array, counts: Array, hashes: Array, settings: inmf.Settings, key: PRNGKeyArray
) -> tuple[Array, Array, Array]:
    def fit(own: Array, count: Array, label_hash: Array) -> tuple[Array, Array, Array]:
        state = inmf.fit(own, settings, count, key=jax.random.fold_in(key, label_hash))
        return state.codes, state.bases, state.iteration

    fit_all, devices = jax.vmap(fit), jax.local_devices()
    if len(devices) > 1:
        mesh, split = (
            jax.sharding.Mesh(devices, ("classes",)),
            jax.sharding.PartitionSpec("classes"),
        )
        fit_all = jax.shard_map(
            fit_all, mesh=mesh, in_specs=split, out_specs=split, check_vma=False
        )
    return fit_all(samples, counts, hashes)


def _fit_bucket(
    bucket: dict[Hashable, np.ndarray], size: int, settings: inmf.Settings, key: PRNGKeyArray
) -> dict[Hashable, Factors]:
    # One fixed width makes a class's result independent of its company. A CPU gains nothing from
    # more than one at a time.
    width = 1 if jax.default_backend() == "cpu" else _CLASSES_ON_ACCELERATOR
    width *= jax.local_device_count()
    labels, fitted = list(bucket), {}
    for first in range(0, len(labels), width):
        batch = labels[first : first + width]
        samples = np.zeros((width, size, bucket[batch[0]].shape[1]), np.float32)
        counts, hashes = np.ones(width, np.int32), np.zeros(width, np.uint32)
        for lane, label in enumerate(batch):
            counts[lane], hashes[lane] = len(bucket[label]), zlib.crc32(ascii(str(label)).encode())
            samples[lane, : counts[lane]] = bucket[label]
        results = map(np.asarray, _fit_batch(samples, counts, hashes, settings, key))
        for label, count, codes, bases, steps in zip(batch, counts, *results):
            factors = codes[:count, :count].copy(), bases[:count].copy()
            fitted[label] = Factors(bucket[label], *factors, int(steps))
    return fitted
