"""Spreading samples over devices and processes. With one of each, all this does nothing."""

import io
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding

from esrjax._base.compilation import SPLIT
from esrjax._base.errors import InputError
from esrjax.data.dataset import Dataset


def is_leader() -> bool:
    return jax.process_index() == 0


def own_records(data: Dataset) -> np.ndarray:
    """The records that this process loads. Those of one image stay together."""
    if jax.process_count() == 1:
        return np.arange(len(data))
    photos = data.records_by_photo
    if len(photos) < 10 * jax.process_count():
        raise InputError(f"{len(photos)} images are too few for {jax.process_count()} processes.")
    return np.concatenate(photos[jax.process_index() :: jax.process_count()])


def gather(array: np.ndarray) -> list[np.ndarray]:
    """Every process's version of a small array, whatever its length and type."""
    if jax.process_count() == 1:
        return [array]
    np.save(content := io.BytesIO(), array)
    own = np.frombuffer(content.getvalue(), np.uint8)
    longest = multihost_utils.process_allgather(np.int32(len(own))).max()
    rows = multihost_utils.process_allgather(np.pad(own, (0, longest - len(own))))
    return [np.load(io.BytesIO(row.tobytes())) for row in rows]


def joined(array: np.ndarray) -> np.ndarray:
    return np.concatenate(gather(array))


def own_part(everyones: np.ndarray, own_length: int) -> np.ndarray:
    """This process's rows of an array that is laid out as `joined` lays them."""
    start = joined(np.array([own_length]))[: jax.process_index()].sum()
    return everyones[start : start + own_length]


def leaders(tree: Any) -> Any:
    """The first process's version of a tree of arrays."""
    return jax.tree.map(lambda array: gather(np.asarray(array))[0], tree)


def rows_per_process(own: int, mesh: Mesh) -> int:
    """A count that every process has room in, and that its devices divide."""
    most = joined(np.array([own])).max() if mesh.is_multi_process else own
    return int(most + -most % len(mesh.local_devices))


def spread(rows: np.ndarray, mesh: Mesh) -> jax.Array:
    """One array of every process's rows, of which each device holds its share."""
    return jax.make_array_from_process_local_data(NamedSharding(mesh, SPLIT), rows)


def local_rows(array: jax.Array) -> np.ndarray:
    """Undo `spread`."""
    shards = sorted(array.addressable_shards, key=lambda shard: shard.index[0].start or 0)
    return np.concatenate([shard.data for shard in shards])
